import os

import pytest

from serve.engine.platform import prepare_process
from tests.support.models import build_random_model, build_toolless_model
from tests.support.stack import QUICK_IMPORTS

os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [QUICK_IMPORTS, os.getenv("PYTHONPATH")]))
prepare_process()
pytest.register_assert_rewrite("tests.support.lost_ingress")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs the model servers, one at a time. The other takes the rest, file by file."""
    for item in items:
        group = "models" if item.path.parent.name == "stack" else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.parent.name != "stack")


@pytest.fixture(scope="session", autouse=True)
def vllm_cache(tmp_path_factory):
    """Shared by the servers, since vLLM inspects a model's class in a process of its own."""
    os.environ.setdefault("VLLM_CACHE_ROOT", str(tmp_path_factory.mktemp("vllm")))


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """Two random layers, with granite's tokenizer and chat template."""
    return build_random_model(tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="session")
def random_model_without_tools(tmp_path_factory):
    """The same with another vocabulary, and a template that knows nothing of tools."""
    return build_toolless_model(tmp_path_factory.mktemp("toolless"))
