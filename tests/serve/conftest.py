import os
from contextlib import contextmanager

import pytest

from serve.config import TruncationPolicy


@contextmanager
def running(random_model, tmp_path_factory, pytestconfig, *options):
    from tests.support.scripted_server import ScriptedServer

    # The engine's own process imports the scripted executor.
    os.environ["PYTHONPATH"] += os.pathsep + str(pytestconfig.rootpath)
    server = ScriptedServer(random_model, tmp_path_factory.mktemp("grammars"), *options)
    yield server
    server.engine.shutdown()
    server.grammar_service.close()


@pytest.fixture(scope="session")
async def scripted_server(random_model, tmp_path_factory, pytestconfig):
    with running(random_model, tmp_path_factory, pytestconfig, "ScriptedExecutor") as server:
        yield server


@pytest.fixture(scope="module")
async def roomy(random_model, tmp_path_factory, pytestconfig):
    """With a context and a cache for long prompts."""
    with running(random_model, tmp_path_factory, pytestconfig, "ScriptedExecutor", 2**15) as server:
        yield server
        await server.wait_until_idle()


@pytest.fixture(scope="module")
async def synchronous(random_model, tmp_path_factory, pytestconfig):
    """Under the scheduler that does not run ahead, which CPUs use."""
    with running(random_model, tmp_path_factory, pytestconfig, "SynchronousExecutor") as server:
        yield server
        await server.wait_until_idle()


@pytest.fixture
async def scripted(scripted_server):
    yield scripted_server
    await scripted_server.wait_until_idle()


@pytest.fixture
def closing(scripted):
    """A server on which the budget is a hard limit, and a cut call is closed and delivered."""
    return scripted.variant(truncation=TruncationPolicy(default="close"))
