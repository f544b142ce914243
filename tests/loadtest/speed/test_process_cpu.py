import subprocess
import sys
from collections import Counter

import pytest
import typer
from typer.testing import CliRunner

from loadtest.speed.process_cpu import cpu_by_role, process_cpu
from tests.loadtest.mock_endpoint import Answer
from tests.loadtest.speed.test_recital import case_of, recite

BUSY = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"


def test_a_process_is_counted_under_the_role_in_its_title(monkeypatch):
    monkeypatch.setattr("loadtest.speed.process_cpu._ROLES", {"a-title-of-this-test": "proxy"})
    command = [sys.executable, "-c", BUSY, "a-title-of-this-test"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as busy:
        busy.stdout.readline()
        used = cpu_by_role()
        busy.communicate(b"\n")
    assert used.keys() == {"proxy"}
    assert used["proxy"] >= 280


@pytest.fixture
def measure(mock, monkeypatch):
    """Each request takes 2 ms of the replica."""
    monkeypatch.setattr(
        "loadtest.speed.process_cpu.cpu_by_role", lambda: Counter(replica=2 * len(mock.requests))
    )
    monkeypatch.setattr("loadtest.speed.process_cpu._CALLS", 24)
    app = typer.Typer()
    app.command()(process_cpu)
    return lambda: CliRunner().invoke(app, ["--url", mock.url, "--concurrency", "2"])


def test_the_timed_prompts_are_ones_that_the_reciting_model_has_learnt(mock, measure):
    mock.answer = recite
    assert "replica: 2.0 ms a call" in measure().stdout
    assert all(map(case_of, mock.requests[-72:]))


def test_replies_that_are_not_the_learnt_ones_give_no_figures(mock, measure):
    mock.answer = lambda body: Answer(content="Hello.")
    result = measure()
    assert result.exit_code == 1
    assert "no reply is a learnt one" in result.stderr
