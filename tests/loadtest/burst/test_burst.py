import json
import subprocess
import sys
from pathlib import Path

import pytest

from loadtest import burst
from loadtest.burst.load_shape import LoadShape, total
from tests.loadtest.mock_endpoint import Answer
from tests.support.chat import tool, user

METRICS = """\
# HELP callseal_replicas Replicas.
callseal_replicas{model="a b"} 2.0
callseal_replicas{model="c"} 1.0
callseal_replicas_other 7.0
callseal_grammar_compiles_total 1e+01
"""


def phases(shape, replicas, compiles=None):
    seen = zip(replicas, compiles or [0] * len(replicas), strict=True)
    return "".join(shape.advance(second, *each)[0] for second, each in enumerate(seen))


def test_metrics_are_read_for_the_model():
    assert [total(METRICS, "callseal_replicas", model) for model in ("a b", "alias")] == [2, 3]
    assert total(METRICS, "callseal_grammar_compiles_total") == 10
    assert total("", "callseal_replicas") is None


def test_by_default_the_clock_decides():
    assert phases(LoadShape(1, 2, None, 9), [None] * 8) == "qbbbaaoo"


def test_the_burst_waits_for_the_replicas_and_the_end_for_their_return():
    shape = LoadShape(1, 1, 2, 9)
    assert phases(shape, [1, 1, 1, 1, 2, 2, 2, 2, 1, 1], [3, 4] + [4] * 7 + [5]) == "qbbbbaaaao"
    assert (shape.replicas, shape.compiles, shape.faults) == ([(0, 1), (4, 2), (8, 1)], 1, [])


def test_a_deployment_that_does_not_grow_is_a_fault():
    shape = LoadShape(1, 1, 2, 2)
    assert phases(shape, [1] * 5) == "qbbbo"
    assert shape.faults == ["1 replicas after 2 s of the burst phase"]


@pytest.mark.parametrize(("later", "status"), [('{"n": 1}', 0), ('{"n": "one"}', 1)])
def test_locust_judges_each_call(mock, tmp_path, later, status):
    offered = tool("count", {"n": {"type": "integer"}})
    case = {"id": "only", "messages": user("Hi"), "tools": [offered], "expected": []}
    (tmp_path / "cases.jsonl").write_text(json.dumps(case))
    mock.answer = lambda _: Answer([("count", later if len(mock.requests) > 1 else "{}")])
    command = [
        *(sys.executable, "-m", "locust", "-f", Path(burst.__file__).with_name("locustfile.py")),
        *("--headless", "--only-summary", "-H", mock.url, "--cases", tmp_path / "cases.jsonl"),
        *("--quiet-seconds=1", "--burst-seconds=1", "--burst-users=3"),
    ]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    sent = len(mock.requests) - 1
    assert f"Requests: {sent}, of which {sent * status} failed" in run.stdout, run.stderr
    assert (run.returncode, "does not fit the schema" in run.stderr) == (status, bool(status))
