import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from serve.cli.main import app


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """What `callseal serve` would launch, given flags, a file's text and variables."""
    launched = []
    monkeypatch.setattr("serve.cli.launch.launch", lambda *given: launched.append(given))
    monkeypatch.setattr("serve.cli.launch.check_port", lambda *_: None)
    monkeypatch.setattr("serve.cli.serve.find_model", lambda model, _: Path(model))
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("CALLSEAL_")]:
        monkeypatch.delenv(name)

    def read(*flags, file=None, **variables):
        if file is not None:
            (tmp_path / "c.yaml").write_bytes(file if isinstance(file, bytes) else file.encode())
            flags = ("--config", "c.yaml", *flags)
        result = CliRunner().invoke(app, ["serve", *flags], env=variables, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        config, where = launched.pop()
        return SimpleNamespace(config=config, **dict(where), output=result.output)

    return read
