import pytest

from serve.engine.platform import prepare_process
from tests.support.models import GRANITE, SMOLLM, build_random_model

prepare_process()


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Two random layers, with granite's tokenizer and chat template."""
    return build_random_model(tmp_path_factory.mktemp("random"), GRANITE)


@pytest.fixture(scope="session")
def random_model_without_tools(tmp_path_factory):
    """The same with SmolLM2's, which know nothing of tools."""
    return build_random_model(tmp_path_factory.mktemp("toolless"), SMOLLM)
