import pytest

from serve.engine.platform import prepare_process
from tests.support.models import build_random_model, build_toolless_model

prepare_process()


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Two random layers, with granite's tokenizer and chat template."""
    return build_random_model(tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="session")
def random_model_without_tools(tmp_path_factory):
    """The same with another vocabulary, and a template that knows nothing of tools."""
    return build_toolless_model(tmp_path_factory.mktemp("toolless"))
