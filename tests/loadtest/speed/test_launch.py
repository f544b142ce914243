import json
import os
import sys
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from loadtest.speed import command as speed
from loadtest.speed import peers as commands
from loadtest.speed.servers import Server
from loadtest.speed.settings import Peer
from serve.cli.main import app
from tests.support.processes import is_alive

MOCK = str(Path(__file__).with_name("mock_server.py"))
SMALL = ["--scenarios", "calls", "--concurrency", "1", "--requests", "4", "--limit", "2"]


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs `--launch` with mock servers, each named for how it behaves."""
    monkeypatch.chdir(tmp_path)

    def run(ours, peers, *flags):
        def server(name, behaviour, engine_flags):
            command = [sys.executable, MOCK, "events", name, behaviour, "--", *engine_flags]
            return Server(name, command, os.environ)

        monkeypatch.setattr(
            speed, "callseal_server", lambda label, *rest: server(label, ours, rest[-1])
        )
        monkeypatch.setattr(
            speed,
            "stock_servers",
            lambda *rest: [server(name, how, rest[-1]) for name, how in peers.items()],
        )
        words = ["bench", "speed", "--launch", "m", "--logs", "logs", "--json", "run.json"]
        return CliRunner().invoke(app, [*words, *SMALL, *flags], catch_exceptions=False)

    return run


def events(key):
    lines = map(json.loads, Path("events").read_text().splitlines())
    return [(line["server"], line[key]) for line in lines if key in line]


def survivors():
    return [pid for _, pids in events("pids") for pid in pids if is_alive(pid)]


def test_each_server_gets_the_same_flags_and_prompts_and_is_ended(launch):
    peers = {"xgrammar": "works", "llguidance": "refuses", "ngram": "crashes"}
    result = launch("works", peers, "--", "--block-size=16", "--max-num-seqs=3")

    assert result.exit_code == 0
    assert {tuple(flags) for _, flags in events("flags")} == {
        ("--", "--block-size=16", "--max-num-seqs", "3")
    }
    ours, theirs = (
        sorted(prompt for server, prompt in events("prompt") if server == name)
        for name in ("callseal", "xgrammar")
    )
    assert ours == theirs
    assert not survivors()

    run = json.loads(Path("run.json").read_text())
    causes = {peer["label"]: peer["not_run"] for peer in run["peers"]}
    assert causes["xgrammar"] is None
    assert "HTTP 400: Invalid grammar specification" in causes["llguidance"]
    assert "ValueError: no kernel for this CPU" in causes["ngram"]
    assert {(ratio["peer"], ratio["fastest"]) for ratio in run["ratios"]} == {("xgrammar", True)}
    assert "ngram was not run" in result.stdout
    assert "no kernel" in Path("logs/4-ngram.log").read_text()


def test_the_peers_results_are_kept_when_callseal_does_not_start(launch):
    result = launch("crashes", {"xgrammar": "works"})
    assert result.exit_code == 1
    assert "callseal was not run: it exited with status 1" in result.stderr
    [peer] = json.loads(Path("run.json").read_text())["peers"]
    assert len(peer["measurements"][0]["samples"]) == 4


def test_a_server_that_never_gets_healthy_is_given_up_on(launch):
    result = launch("hangs", {}, "--start-timeout", "0.5")
    assert "not healthy after 0.5 s" in result.stderr
    assert not Path("run.json").exists()
    assert not [child for child in psutil.Process().children() if MOCK in child.cmdline()]


def test_the_peers_are_strict_and_share_callseals_engine_settings(monkeypatch):
    monkeypatch.setenv("CALLSEAL_API_KEY", "secret")
    monkeypatch.setattr(commands, "prepare_process", lambda workers: None)
    monkeypatch.setattr(commands, "default_flags", lambda: ["--dtype=float32"])
    monkeypatch.setattr(commands, "find_model", lambda model, revision: Path("/models", model))
    flags = ["-tp", "2", "--dtype=half"]
    ours = commands.callseal_server("callseal", "m", ["--jump", "off"], flags)
    peers = {s.label: s for s in commands.stock_servers(list(Peer), "m", "hermes", "{}", flags)}

    assert " ".join(ours.command).endswith(
        "serve m --tensor-parallel-size 2 --jump off -- --dtype=half"
    )
    assert "CALLSEAL_API_KEY" not in ours.environment
    lines = {label: " ".join(server.command) for label, server in peers.items()}
    for line in lines.values():
        assert "--dtype=float32 -tp 2 --dtype=half" in line
        assert "--tool-strict-level parameter" in line
        assert "--host 127.0.0.1" in line
    assert lines["ngram"].endswith("backend xgrammar --speculative-config {}")
    assert lines["llguidance"].endswith("backend guidance")
    tagless = {n for n, s in peers.items() if "VLLM_ENFORCE_STRICT_TOOL_CALLING" in s.environment}
    assert tagless == {"llguidance", "llguidance-compact"}
