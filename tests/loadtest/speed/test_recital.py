import json
import threading
import time
from pathlib import Path

import pytest

from loadtest.client.endpoint import Endpoint
from loadtest.reciter.cases import recitations
from loadtest.speed.probes import CPU_COUNTER
from tests.loadtest.mock_endpoint import Answer

CASES = {case.request["messages"][0]["content"]: case for case in recitations()}


def case_of(body):
    return CASES.get(body["messages"][0]["content"].rpartition("\n\n(ref ")[0])


def recite(body):
    case = case_of(body)
    if case and case.call:
        return Answer([(case.call["name"], json.dumps(case.call["arguments"]))])
    return Answer(content=case.content if case else "Hello.")


@pytest.fixture
def recital(mock, bench, monkeypatch):
    mock.answer = recite
    mock.socket.listen(64)
    monkeypatch.setattr("loadtest.speed.probes._METRICS_DELAY_S", 0)

    def run(*flags, file="run.json"):
        return bench("speed", "--scenarios", "recital", "--rounds", 1, "--json", file, *flags)

    return run


def measurements():
    return {m["name"]: m for m in json.loads(Path("run.json").read_text())["measurements"]}


def test_the_usual_loads_are_streamed_greedily_and_no_prompt_comes_twice(mock, recital):
    result = recital()
    assert result.exit_code == 0
    assert {name: len(m["samples"]) for name, m in measurements().items()} == {
        "short calls, alone": 24,
        "short calls, 32 at once": 192,
        "code calls, alone": 4,
        "code calls, 16 at once": 32,
        "plain chat, 16 at once": 32,
        "edit calls, alone": 3,
    }
    assert "192/192" in result.stdout
    assert "warning" not in result.stdout
    asked = [body for body in mock.requests if case_of(body)]
    assert len({body["messages"][0]["content"] for body in asked}) == len(asked)
    assert {(b["stream"], b["temperature"], "tools" in b, b.get("tool_choice")) for b in asked} == {
        (True, 0, True, "auto"),
        (True, 0, False, None),
    }


def test_loads_take_turns_and_the_ratio_is_of_the_median_rounds(mock, recital):
    flags = "--loads", "edit:1,chat:1", "--rounds", 3
    assert recital(*flags, file="peer.json").exit_code == 0
    peer = json.loads(Path("peer.json").read_text())["measurements"][0]
    mock.requests.clear()
    result = recital(*flags, "--against", "peer.json", "--html", "run.html")
    kinds = "".join(case.kind[0] for case in map(case_of, mock.requests) if case)
    assert kinds == "eeeeee" + "cccccccc" + 2 * "eeecccc"  # The first turn begins with a warm-up.
    ours, theirs = (
        sorted(each["rate"] for each in m["rounds"])[1]
        for m in (measurements()["edit calls, alone"], peer)
    )
    row = ["edit", "calls,", "alone", f"{ours / theirs:.2f}×"]
    assert row in map(str.split, result.stdout.splitlines())
    assert "Recital: replies per second" in Path("run.html").read_text()


def test_as_many_requests_are_in_flight_as_there_are_clients(mock, recital):
    full = threading.Barrier(4, timeout=20)

    def answer(body):
        if case_of(body):
            full.wait()
        return recite(body)

    mock.answer = answer
    assert recital("--loads", "chat:4").exit_code == 0
    assert [s["correct"] for s in measurements()["plain chat, 4 at once"]["samples"]] == [True] * 8


def test_cpu_time_is_shared_among_the_timed_replies_alone(mock, recital, monkeypatch):
    def metrics(_):
        return f'{CPU_COUNTER}{{role="replica"}} {0.004 * len(mock.requests)}'

    monkeypatch.setattr(Endpoint, "metrics", metrics)
    assert "4.0 ms" in recital("--loads", "short:2").stdout
    figures = measurements()["short calls, 2 at once"]["figures"]
    assert figures["replica CPU per reply"] == pytest.approx(4)


@pytest.mark.parametrize("arguments", ['{"path": "settings.py"}', '{"path": "sett'])
def test_a_reply_that_strays_is_counted_and_named(mock, recital, arguments):
    def answer(body):
        strays = (case := case_of(body)) and case.id == "edit-2"
        return Answer([("edit_file", arguments)]) if strays else recite(body)

    mock.answer = answer
    shown = recital("--loads", "edit:1").stdout
    assert "2/3" in shown
    assert "not the learnt ones: 1; the first: edit-2" in shown


def test_another_model_is_not_measured(mock, recital):
    mock.answer = lambda body: Answer(content="Hello.")
    result = recital("--loads", "chat:1")
    assert result.exit_code == 1
    assert "callseal bench reciter" in result.stderr


def hang(body):
    time.sleep(2)
    return recite(body)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (lambda body: Answer(status=503, content="full"), "HTTP 503: full"),
        (lambda body: Answer(raw_stream=b"data: {}\n\n"), "without a finish_reason"),
        (hang, "no whole reply within 1 s"),
    ],
)
def test_a_round_with_a_failed_request_gives_no_rate(mock, recital, failure, cause):
    mock.answer = lambda body: (failure if len(mock.requests) == 6 else recite)(body)
    result = recital("--loads", "edit:1", "--rounds", 2, "--timeout", 1)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert measurements()["edit calls, alone"]["rounds"] == []


def test_the_key_is_sent(mock, recital):
    mock.api_key = "secret"
    assert recital("--loads", "edit:1", "--api-key", "secret").exit_code == 0


@pytest.mark.parametrize("loads", ["short", "poem:1", "short:0", "short:1:2"])
def test_a_load_that_cannot_be_read_is_refused(recital, loads):
    result = recital("--loads", loads)
    assert result.exit_code == 1
    assert f"--loads {loads!r}" in result.stderr


def test_a_stored_run_of_format_version_1_still_opens(mock, bench):
    mock.answer = lambda body: Answer([("get_weather", '{"city": "Lisbon", "unit": "celsius"}')])
    sizes = "--limit", 1, "--requests", 1, "--rounds", 1, "--concurrency", 1
    stored = Path(__file__).with_name("speed_v1.json")
    result = bench("speed", "--scenarios", "calls", *sizes, "--against", stored, "--json", "a.json")
    assert {ratio["peer"] for ratio in json.loads(Path("a.json").read_text())["ratios"]} == {
        "stored"
    }
    assert "warning" not in result.stdout
