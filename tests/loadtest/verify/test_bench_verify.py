import json
import multiprocessing
import threading
from pathlib import Path

import pytest

import closer
from loadtest.verify import fixtures
from loadtest.verify.ablation import SpeedUp, Switches, advise
from loadtest.verify.records import Timing
from tests.loadtest.closing_endpoint import OVERRIDDEN, OVERRIDES, choice

BUDGETS = "calls are valid at every budget"
SAMPLED = "calls are valid at temperature 1"
STREAM = "a stream equals the buffered reply"
FORMAT = "tools work beside a response format"
KEYWORDS = "hard keywords are enforced"
CLOSURE = "a closure is reported"
FINISH = "on_truncation finish delivers no call that the closer wrote"
UNCHANGED = "on_truncation finish delivers the calls of an ample budget"
BENT = "a value that the schema bent is not delivered"
DROP = "on_truncation drop leaves a cut call out"
ERROR = "on_truncation error fails a cut call"
REFUSAL = "a schema that cannot be enforced is refused"
LOAD = "calls are valid under load, and with each switch off"

NOTE = ("send_note", {"to": "A", "text": ""})
OTHER_CITY = ("get_weather", {"city": "Li"})
BROKEN = choice(("get_weather", '{"city": "Li'))


def tool_of(body):
    return body["tools"][0]["function"]["name"] if "tools" in body else None


def finished(call, **closure):
    return choice(call) | {"closure": {"repairs": [], "overrun_tokens": 7} | closure}


def wants_finish(body):
    return body.get("on_truncation") == "finish" and tool_of(body) == "send_note"


def cut_to_five(policy):
    return lambda body: (body.get("on_truncation"), body["max_tokens"]) == (policy, 5)


def transfers(policy):
    return lambda body: body.get("on_override") == policy


def keeps_its_promises(body):
    if "tools" not in body:
        return choice(content="Hello.")
    function = body["tools"][0]["function"]
    try:
        call = function["name"], closer.compile(function["parameters"]).cursor().close().text
    except closer.SchemaError:
        return 400
    if "Hamlet" in body["messages"][0]["content"]:
        return choice(content='{"answer": "Shakespeare", "sure": true}')
    if call[0] == "transfer":
        return OVERRIDDEN
    if body["max_tokens"] > 8:
        return choice(call)
    return {
        "close": choice(call, repairs=[{"call": 0, "pointer": "", "kind": "cut"}]),
        "finish": finished(call),
        "drop": choice(repairs=[{"kind": "dropped", "tool": call[0]}]),
        "error": 422,
    }[body.get("on_truncation", "close")]


def except_when(condition, answer):
    return lambda body: answer if condition(body) else keeps_its_promises(body)


@pytest.fixture
def verify(mock, bench):
    mock.answer = keeps_its_promises
    mock.usage = {"completion_tokens": 10, "completion_tokens_details": {"forced_tokens": 9}}
    sizes = ["--limit", 1, "--rounds", 3, "--concurrency", 2]
    return lambda *flags: bench("verify", *sizes, "--json", "run.json", *flags)


def saved():
    return json.loads(Path("run.json").read_text())


def checks_with(verdict):
    return {check["name"] for check in saved()["checks"] if check["verdict"] == verdict}


def test_a_server_that_keeps_its_promises_passes_and_is_timed_in_turns(mock, verify):
    assert verify("--html", "run.html").exit_code == 0
    assert len(checks_with("pass")) == len(saved()["checks"]) == 13
    assert [(t["switch"], t["concurrency"], len(t["off"])) for t in saved()["timings"]] == [
        (switch, concurrency, 3) for switch in ("jump", "guess") for concurrency in (1, 2)
    ]
    assert Path("run.html").read_text().count("data:image/svg+xml") == 2

    timed = mock.requests[-27:]
    firsts = [[s for s in ("jump", "guess") if body.get(s) is False] for body in timed[::9]]
    assert firsts == [[], ["jump"], ["guess"]]
    assert len({body["messages"][-1]["content"] for body in timed}) == 27


@pytest.mark.parametrize(
    ("check", "condition", "answer"),
    [
        (BUDGETS, cut_to_five("close"), BROKEN),
        (BUDGETS, cut_to_five("close"), choice(content="")),
        (UNCHANGED, cut_to_five("finish"), BROKEN),
        (UNCHANGED, cut_to_five("finish"), finished(OTHER_CITY)),
        (BENT, transfers("retry"), choice(("transfer", {"amount": 2500}))),
        (BENT, transfers("retry"), choice(("transfer", {"amount": 2500})) | OVERRIDES),
        (BENT, transfers("error"), choice(("transfer", {"amount": 7})) | OVERRIDES),
        (BENT, transfers("error"), (422, "truncated")),
        (SAMPLED, lambda b: b["temperature"] == 1, BROKEN),
        (STREAM, lambda b: b.get("stream") and tool_of(b) == "get_weather", BROKEN),
        (FORMAT, lambda b: "response_format" in b, choice(content="Shakespeare.")),
        (KEYWORDS, lambda b: tool_of(b) == "paint", choice(("paint", {"stripes": ["red"] * 3}))),
        (
            CLOSURE,
            lambda b: tool_of(b) == "send_note" and b["on_truncation"] == "close",
            choice(NOTE, finish_reason="length"),
        ),
        (DROP, lambda b: b.get("on_truncation") == "drop", choice(NOTE)),
        (DROP, lambda b: b.get("on_truncation") == "drop", choice()),
        (FINISH, wants_finish, choice(NOTE)),
        (FINISH, wants_finish, finished(NOTE, overrun_tokens=0)),
        (FINISH, wants_finish, finished(NOTE, repairs=[{"call": 0, "kind": "cut"}])),
        (FINISH, wants_finish, choice(repairs=[])),
        (ERROR, lambda b: b.get("on_truncation") == "error", 500),
        (REFUSAL, lambda b: tool_of(b) == "repeat", choice(("repeat", {"text": "ab"}))),
        (LOAD, lambda b: "jump" in b, BROKEN),
    ],
)
def test_each_broken_promise_fails_its_own_check(mock, verify, check, condition, answer):
    mock.answer = except_when(condition, answer)
    result = verify()
    assert result.exit_code == 3
    assert checks_with("FAIL") == {check}
    assert f"not true that {check}" in result.stdout


@pytest.mark.parametrize(
    "usage", [{"completion_tokens": 10, "completion_tokens_details": {"forced_tokens": 8}}, None]
)
def test_a_budget_that_is_overspent_or_unaccounted_for_fails(mock, verify, usage):
    mock.usage = usage
    verify()
    assert checks_with("FAIL") == {CLOSURE}


def test_a_call_that_could_not_be_finished_may_be_withheld(mock, verify):
    closure = {"withheld": [{"name": "send_note", "arguments": "{}"}]}
    mock.answer = except_when(wants_finish, choice(finish_reason="length") | {"closure": closure})
    assert verify().exit_code == 0


def test_a_model_may_choose_again_within_the_rule(mock, verify):
    mock.answer = except_when(
        transfers("retry"), choice(("transfer", {"amount": 10000})) | OVERRIDES
    )
    assert verify().exit_code == 0


def test_a_closed_call_that_differs_passes_as_valid_and_is_shown_as_harmful(mock, verify):
    mock.answer = except_when(cut_to_five("close"), choice(OTHER_CITY, repairs=[]))
    result = verify()
    assert result.exit_code == 0
    close, finish = (r for r in map(str.split, result.stdout.splitlines()) if r[:2] == ["5", "1.0"])
    assert (close[-3:], finish[-2:]) == (["1", "0/1", "1/1"], ["1/1", "0/1"])
    keywords = [body for body in mock.requests if tool_of(body) == "order"]
    assert {body["on_override"] for body in keywords} == {"force"}


def test_a_finished_call_that_differs_only_in_a_batch_passes(mock, verify):
    flips = [finished(OTHER_CITY)]
    mock.answer = lambda b: (
        flips.pop() if flips and cut_to_five("finish")(b) else keeps_its_promises(b)
    )
    assert verify().exit_code == 0
    assert not flips


def test_a_difference_that_does_not_repeat_is_not_the_streams_fault(mock, verify):
    flips = [choice(("get_weather", {"city": "Lisboa"}))]
    mock.answer = lambda b: flips.pop() if flips and b.get("stream") else keeps_its_promises(b)
    assert verify().exit_code == 0
    assert not flips


def test_another_server_gets_no_field_of_ours_and_is_told_what_does_not_apply(mock, verify):
    mock.owner = "vllm"
    result = verify()
    assert result.exit_code == 0
    assert checks_with("does not apply") == {CLOSURE, FINISH, UNCHANGED, DROP, ERROR, BENT, REFUSAL}
    ours = {"on_truncation", "on_override", "jump", "guess"}
    assert not ours & {key for body in mock.requests for key in body}
    assert "only Callseal has this switch" in result.stdout


def test_a_check_that_time_did_not_reach_is_not_a_pass(mock, verify):
    released = threading.Event()

    def answer(body):
        if "response_format" in body:
            released.wait(30)
        return keeps_its_promises(body)

    mock.answer = answer
    result = verify("--max-seconds", 1)
    released.set()
    assert result.exit_code == 1
    assert "raise --max-seconds" in result.stderr


def test_the_check_under_load_is_not_left_out_when_time_ends_before_it(verify, monkeypatch):
    def out_of_time(self):
        raise multiprocessing.TimeoutError

    monkeypatch.setattr(Switches, "prepare", out_of_time)
    assert verify().exit_code == 1
    assert checks_with("not run") == {LOAD}


@pytest.mark.parametrize(
    ("alone", "loaded", "value", "reason"),
    [
        ([2, 2.1, 1.9], [1.5, 1.4, 1.6], "auto", "it pays at concurrency 1 and 8"),
        ([1, 1.01, 0.99], [0.7, 0.71, 0.69], "off", "it costs time at concurrency 8"),
        ([2, 2.1, 1.9], [0.7, 0.71, 0.69], "auto", "turn it off if your load is nearer 8"),
        ([0.5, 1.2, 0.7], [0.99, 0.99, 0.99], "auto", "no clear difference"),
        ([2, 2.1, 1.9], [0.5, 0.5], None, "fewer than 3 rounds"),
    ],
)
def test_advice_follows_the_intervals(alone, loaded, value, reason):
    timings = [
        Timing(switch="jump", concurrency=concurrency, on=[1] * len(off), off=off)
        for concurrency, off in ((1, alone), (8, loaded))
    ]
    jump, guess = advise(timings, {"guess": "HTTP 400: unknown field"})
    assert jump.value == value
    assert reason in jump.reason
    assert (guess.value, guess.reason) == (None, "the server said HTTP 400: unknown field")


def test_a_speed_up_has_students_interval_on_a_log_scale():
    gain = SpeedUp.of(Timing(switch="jump", concurrency=1, on=[1, 1, 1], off=[1, 2, 4]))
    assert (gain.value, gain.low, gain.high) == pytest.approx((2, 0.3574, 11.19), rel=1e-3)


@pytest.mark.parametrize("name", fixtures.HARD_KEYWORDS)
def test_callseal_can_enforce_each_hard_schema_as_it_generates(name):
    schema = fixtures.HARD_KEYWORDS[name]["tools"][0]["function"]["parameters"]
    smallest = closer.compile(schema, extra_keys=False).cursor().close().text
    assert json.loads(smallest).keys() == schema["properties"].keys()
