import os

import pytest


@pytest.fixture(scope="session")
async def scripted_server(random_model, tmp_path_factory, pytestconfig):
    from tests.support.scripted_server import ScriptedServer

    # The engine's own process imports the scripted executor.
    os.environ["PYTHONPATH"] += os.pathsep + str(pytestconfig.rootpath)
    server = ScriptedServer(random_model, tmp_path_factory.mktemp("grammars"))
    yield server
    server.engine.shutdown()
    server.grammar_service.close()


@pytest.fixture
async def scripted(scripted_server):
    yield scripted_server
    await scripted_server.wait_until_idle()
