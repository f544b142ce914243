import json
import threading
import time
from itertools import islice
from pathlib import Path

import pytest

from loadtest.awkward import run
from loadtest.awkward.kinds import KINDS
from tests.loadtest.mock_endpoint import Answer


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(run, "_CALM_S", 0.01)
    monkeypatch.setattr(run, "_REST_S", 0.01)


def trials():
    return json.loads(Path("run.json").read_text())["trials"][1:]


def test_a_server_that_stalls_for_a_request_is_seen_to(mock, bench):
    busy = threading.Lock()

    def answer(body):
        with busy:
            time.sleep(0.3 if "tools" in body else 0.001)
        return Answer(status=400 if "tools" in body else 200)

    mock.answer = answer
    result = bench("awkward", "--kind", "wide", "--at-once", 2, "--json", "run.json")
    assert result.exit_code == 0, result.output
    ways = [(trial["policy"], trial["answers"]) for trial in trials()]
    assert ways == [(policy, ["400"] * n) for policy in ("default", "close") for n in (1, 2)]
    assert max(trial["pause_seconds"] for trial in trials()) >= 0.25
    assert max(trial["plain_seconds"] for trial in trials()) >= 0.25


@pytest.mark.parametrize("wrong", [Answer(status=500), Answer([("f0", '{"a": []}')])])
def test_a_5xx_or_an_invalid_call_fails_the_run(mock, bench, wrong):
    mock.answer = lambda body: wrong if "tools" in body else Answer()
    result = bench("awkward", "--kind", "long-closing", "--at-once", 1, "--json", "run.json")
    assert result.exit_code == 1
    assert [len(trial["faults"]) for trial in trials()] == [1, 1]


def test_a_seed_draws_the_same_requests():
    def drawn(seed):
        return list(islice(run.at_random(list(KINDS), 600, 2, seed), 10))

    assert drawn(1) == drawn(1) != drawn(2)
