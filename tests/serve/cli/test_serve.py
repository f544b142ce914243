"""What `callseal serve` refuses before it starts anything."""

import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from serve.cli.main import app
from serve.errors import StartupError
from tests.support.stack import free_port


def refusal(*arguments):
    result = CliRunner().invoke(app, ["serve", "--port", str(free_port()), *arguments])
    assert isinstance(result.exception, StartupError), result.output
    return str(result.exception)


@pytest.mark.parametrize(
    ("flags", "mentions"),
    [
        (["--replicas", "0"], "--replicas"),
        (["--replicas", "3:2"], "--replicas"),
        (["--grammar-replicas", "many"], "--grammar-replicas"),
        (["--redis", "localhost:6379"], "redis://"),
        (["--dialect", "klingon"], "hermes"),
        ([], "config.json"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, flags, mentions):
    assert mentions in refusal(str(tmp_path), *flags)


def test_a_folder_that_is_not_there(tmp_path):
    assert "neither a folder" in refusal(str(tmp_path / "missing"))


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(str(tmp_path), "--port", str(taken.getsockname()[1]))


def test_the_command_line_loads_without_any_extra():
    extras = ["ray", "vllm", "torch", "xgrammar", "psutil", "fastapi", "locust", "zstandard"]
    program = f"import sys; sys.modules |= dict.fromkeys({extras}); import serve.cli.main"
    subprocess.run([sys.executable, "-c", program], check=True)
