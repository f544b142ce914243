import os

import pytest

from serve.engine.platform import prepare_process
from tests.support.models import build_random_model, build_toolless_model

prepare_process(int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))


def pytest_collection_modifyitems(items):
    """The files that start servers go first, so that no worker is left alone with a long one."""
    slow = {item.path for item in items if item.get_closest_marker("stack")}
    items.sort(key=lambda item: item.path not in slow)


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
