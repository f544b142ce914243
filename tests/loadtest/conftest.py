import pytest
from typer.testing import CliRunner

from serve.cli.main import app
from tests.loadtest.mock_endpoint import MockEndpoint


@pytest.fixture
def mock():
    with MockEndpoint() as endpoint:
        yield endpoint
        endpoint.shutdown()


@pytest.fixture
def bench(mock, tmp_path, monkeypatch):
    """Runs `callseal bench NAME ...` against the mock, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(name, *flags):
        arguments = ["bench", name, "--url", mock.url, *map(str, flags)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run
