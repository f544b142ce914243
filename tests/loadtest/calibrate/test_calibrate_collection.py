import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loadtest.calibrate.decisions import Record, read_decisions
from loadtest.calibrate.labels import NoLabel, label_of
from loadtest.grading.cases import Case
from serve.cli.main import app
from tests.loadtest.calibrate.labelled import choice, record, write


def case(name, expected, tools="ab"):
    return {
        "id": name,
        "messages": [{"role": "user", "content": str(name)}],
        "tools": [{"type": "function", "function": {"name": tool}} for tool in tools],
        "expected": expected,
    }


def numbered(count):
    return write([case(n, [{"aaab"[n % 4]: {}}]) for n in range(count)], "cases.jsonl")


def number_of(body):
    return int(body["messages"][0]["content"])


def prefers_a(body):
    sure = 0.6 + number_of(body) / 200
    return choice([record({"a": sure, "b": 1 - sure})], "a")


def test_collected_tool_decisions_cost_one_token_and_read_back_the_same(mock, bench):
    mock.answer = prefers_a
    flags = "--concurrency", 4, "--save-decisions", "d.jsonl.gz", "--json", "live.json"
    result = bench("calibrate", "--cases", numbered(70), "--limit", 60, *flags)

    assert result.exit_code == 0
    assert len(mock.requests) == 60
    for request in mock.requests:
        assert (request["max_tokens"], request["tool_choice"]) == (1, "required")
        assert request["choice_logprobs"] == {"kinds": ["tool"]}
    saved = read_decisions(Path("d.jsonl.gz"))
    assert [(d.case, d.label) for d in saved] == [(str(n), "aaab"[n % 4]) for n in range(60)]
    logprobs = [decision.options[0].logprob for decision in saved]
    assert logprobs == sorted(set(logprobs))

    again = ["bench", "calibrate", "--decisions", "d.jsonl.gz", "--json", "file.json"]
    CliRunner().invoke(app, again)
    live, stored = (json.loads(Path(name).read_text()) for name in ("live.json", "file.json"))
    assert (stored["model"], stored["findings"]) == ("mock", live["findings"])
    assert live["findings"]["tool"]["served"]["accuracy"]["value"] == 0.75


def test_every_kind_is_labelled_from_several_files(mock, bench):
    def answer(body):
        if body["tool_choice"] == "auto":
            return choice([record({"call": 0.7, "answer": 0.3}, "call", call=None)])
        records = [
            record({"a": 0.8, "b": 0.2}),
            record({"C": 0.6, "F": 0.4}, "enum", pointer="/unit"),
            record({True: 0.9, False: 0.1}, "boolean", pointer="/dry"),
            record({"C": 0.6, "F": 0.4}, "enum", pointer="/unit", call=1),
        ]
        return choice(records, "a")

    mock.answer = answer
    first = [case("right", [{"a": {"unit": ["f"], "dry": [False, ""]}}]), case("chat", [])]
    files = "--cases", write(first), "--cases", write([case("wrong", [{"b": {}}])], "more.jsonl")
    kinds = "--kinds", "call, tool,enum,boolean"
    result = bench("calibrate", *files, *kinds, "--save-decisions", "d.jsonl")

    assert [(d.case, d.kind, d.label) for d in read_decisions(Path("d.jsonl"))] == [
        ("right", "call", "call"),
        ("right", "tool", "a"),
        ("right", "enum", "F"),
        ("right", "boolean", False),
        ("chat", "call", "answer"),
        ("wrong", "call", "call"),
        ("wrong", "tool", "b"),
    ]
    assert [request["max_tokens"] for request in mock.requests] == [1, 256, 1, 1, 256]
    assert "left out, 1: enum: the call is not to an expected tool" in result.stdout


def test_cases_that_hold_no_tool_decision_are_not_sent(mock, bench):
    cases = [case(0, [{"a": {}}], tools="a"), case(1, []), case(2, [{"a": {}}, {"b": {}}])]
    result = bench("calibrate", "--cases", write(cases))
    assert (result.exit_code, mock.requests) == (1, [])
    for why in "offers one tool", "expects no call", "expects several tools":
        assert why in result.stderr


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (choice(None, "a"), "does this server report choice_logprobs?"),
        (choice([{"kind": "tool"}], "a"), "malformed choice_logprobs record: options"),
        (choice([]) | {"finish_reason": "length"}, "raise --max-tokens"),
        (500, "HTTP 500"),
    ],
)
def test_a_server_that_gives_no_records_could_not_be_measured(mock, bench, answer, why):
    mock.answer = lambda body: answer
    result = bench("calibrate", "--cases", numbered(5), "--min-accuracy", 0.5)
    assert result.exit_code == 1
    assert why in result.stderr


def test_a_run_that_stops_keeps_its_decisions_and_fits_nothing_for_the_server(mock, bench):
    mock.answer = lambda body: prefers_a(body) if number_of(body) < 60 else 500
    flags = "--save-decisions", "d.jsonl", "--save-calibration", "t.json", "--min-accuracy", 1
    result = bench("calibrate", "--cases", numbered(65), *flags)
    assert result.exit_code == 1
    assert "stopped early: requests keep failing" in result.stderr
    assert len(read_decisions(Path("d.jsonl"))) == 60
    assert not Path("t.json").exists()


def test_one_failed_case_is_a_warning_and_keeps_a_gate_from_passing(mock, bench):
    mock.answer = lambda body: prefers_a(body) if number_of(body) != 3 else 400
    result = bench("calibrate", "--cases", numbered(4))
    assert result.exit_code == 0
    assert "failed cases: 1; the first, 3: HTTP 400" in result.stdout
    assert bench("calibrate", "--cases", numbered(4), "--min-accuracy", 0.9).exit_code == 1


@pytest.mark.parametrize(
    ("flags", "why"), [(["--kinds", "key"], "no labels for key"), (["--decisions", "x"], "either")]
)
def test_what_cannot_be_collected_is_refused_first(mock, bench, flags, why):
    result = bench("calibrate", *flags)
    assert (result.exit_code, mock.requests) == (1, [])
    assert why in result.stderr


def enum_label(pointer, *expected):
    decision = record({"New York": 0.5, "rome": 0.5}, "enum", pointer=pointer, unscored=["Oslo"])
    labelled = Case.model_validate(case("x", [{"a": arguments} for arguments in expected]))
    return label_of(Record.model_validate(decision), labelled, "a")


@pytest.mark.parametrize(
    ("pointer", "expected", "label"),
    [
        ("/to", [{"to": ["NYC", "new_york", ""]}], "New York"),
        ("/to", [{"to": ["oslo"]}], "Oslo"),
        ("/to", [{"to": ["", "Lima"]}], "Lima"),
        ("/to", [{"to": ["Rome"]}, {"to": ["Rome"]}], "rome"),
        ("/stops/1", [{"stops": [["Oslo", "Rome"], ""]}], "rome"),
        ("/legs/0/to", [{"legs": [[{"to": ["Rome"]}]]}], "rome"),
        ("/trip/a~1b~01", [{"trip": [{"a/b~1": "Rome"}]}], "rome"),
    ],
)
def test_an_argument_is_labelled_by_the_scoring_rule(pointer, expected, label):
    assert enum_label(pointer, *expected) == label


@pytest.mark.parametrize(
    ("pointer", "expected", "why"),
    [
        ("/to", [{"to": ["Rome", "Oslo"]}], "several options"),
        ("/to", [{"to": ["Rome"]}, {"to": ["Oslo"]}], "several options"),
        ("/to", [{"to": ["", None]}], "no value"),
        ("/from", [{"to": ["Rome"]}], "no value"),
        ("/stops/1", [{"stops": [["Rome"]]}], "no value"),
    ],
)
def test_a_label_is_never_guessed(pointer, expected, why):
    with pytest.raises(NoLabel, match=why):
        enum_label(pointer, *expected)
