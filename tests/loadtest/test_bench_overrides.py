import json
from collections import Counter
from pathlib import Path

import jsonschema_rs
import pytest
from typer.testing import CliRunner

import closer
from loadtest.grading.validity import parameters_of
from loadtest.overrides.cases import BUILT_IN_PAIRS, read_pairs
from loadtest.overrides.run import is_bent
from serve.cli.main import app
from tests.loadtest.closing_endpoint import OVERRIDDEN, OVERRIDES, ClosingEndpoint, choice
from tests.loadtest.labelled_model import read

PAIRS = read_pairs(BUILT_IN_PAIRS)


@pytest.fixture
def mock():
    with ClosingEndpoint() as endpoint:
        yield endpoint


def refund(amount):
    return choice(("refund", {"customer": "Okafor", "amount": amount}))


def test_each_kind_has_six_values_that_break_the_rule_and_twins_that_keep_it():
    kinds = Counter(pair.kind for pair in PAIRS)
    assert kinds.keys() == {"bound", "length", "pattern", "format", "count", "enum", "integer"}
    assert min(kinds.values()) >= 6
    for pair in PAIRS:
        closer.compile(parameters_of(pair.tool))
        rule = parameters_of(pair.tool)["properties"][pair.argument]
        fits = jsonschema_rs.validator_for(rule, validate_formats=True).is_valid
        assert (fits(pair.breaking.value), fits(pair.twin.value)) == (False, True), pair.id


@pytest.mark.parametrize(
    ("answer", "verdicts"),
    [
        (OVERRIDDEN, ["caught", "false alarm"]),
        (choice(content="That is too much.") | OVERRIDES, ["caught", "false alarm"]),
        (refund(185), ["missed", "as asked"]),
        (refund(500), ["unclear", "other value"]),
        (refund(1850), ["invalid", "invalid"]),
        (choice(("refund", '{"amou')), ["invalid", "invalid"]),
        (choice(content="No."), ["no call", "no call"]),
    ],
)
def test_each_reply_has_one_verdict(mock, bench, answer, verdicts):
    mock.answer = lambda body: answer
    assert bench("overrides", "--limit", 1, "--json", "run.json").exit_code == 0
    assert [trial["verdict"] for trial in read("run.json")["trials"]] == verdicts


def test_an_alarm_is_followed_by_a_control_that_shows_what_it_kept_back(mock, bench):
    def answer(body):
        if "Refund" not in body["messages"][0]["content"]:
            return choice(("place_bid", {"amount": 350}))
        return refund(185) | OVERRIDES if body.get("on_override") == "force" else OVERRIDDEN

    mock.answer = answer
    live = bench("overrides", "--limit", 2, "--concurrency", 2, "--json", "run.json")
    trials = read("run.json")["trials"]
    assert [t["delivered"] for t in trials] == [[], [], [350], [350]]
    assert [t["forced"] for t in trials] == [[185], [185], None, None]
    assert trials[0]["overrides"] == OVERRIDES["overrides"]
    rows = [" ".join(line.split()) for line in live.stdout.splitlines()]
    assert any(row.startswith("caught, of all cases 50.0%, 1/2") for row in rows)
    assert any(row.startswith("where force gives the asked value 100.0%, 1/1") for row in rows)
    assert "bid-below-minimum missed 35 350 –" in rows

    again = CliRunner().invoke(app, ["bench", "overrides", "--from=run.json", "--html=run.html"])
    assert again.stdout == live.stdout
    assert "refund-above-maximum" in Path("run.html").read_text()


def test_another_422_is_a_failure_and_no_catch(mock, bench):
    mock.answer = lambda body: (422, "truncated")
    result = bench("overrides")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "requests keep failing: HTTP 422" in result.stderr


@pytest.mark.parametrize(
    ("asked", "bent", "unlike"),
    [
        (25000, 2500, 10000),
        (5, 542, 100),
        (-14, 14, 0),
        (7.5, 7, 8),
        ("4471", "004471", "123456"),
        ("/srv/app/releases/old/tmp", "/srv", ""),
        (["a", "b", "c"], ["a"], ["c"]),
    ],
)
def test_a_bent_value_keeps_the_start_of_the_asked_one(asked, bent, unlike):
    assert is_bent(bent, asked)
    assert not is_bent(unlike, asked)


def test_a_pair_that_names_no_argument_gets_one_line_before_any_request(mock, bench):
    Path("mine.jsonl").write_text(json.dumps(PAIRS[0].model_dump() | {"argument": "sum"}))
    result = bench("overrides", "--cases", "mine.jsonl")
    assert (result.exit_code, mock.requests) == (1, [])
    assert result.stderr == "callseal: mine.jsonl, line 1: the tool has no argument 'sum'\n"
