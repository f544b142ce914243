import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loadtest.quant.recipe import Recipe
from serve.cli.main import app
from tests.loadtest.labelled_model import fraction, read, right_answer, right_except, write_cases
from tests.loadtest.mock_endpoint import Answer

OSLO, CAIRO = (("get_weather", f'{{"city": "{city}"}}') for city in ("Oslo", "Cairo"))
RESPELLED = {
    "enum": Answer([("get_weather", '{"unit":"celsius","city":"\\u004cisbon"}')]),
    "bounded-number": Answer([("set_timer", '{"minutes": 25.0}')]),
    "two-calls": Answer([CAIRO, OSLO]),
    "no-call-greeting": Answer(content="Goodbye."),
}
CHANGED = {
    "optional": Answer([OSLO]),
    "among-three": Answer([("set_timer", '{"minutes": 6}')]),
    "no-call-knowledge": Answer(content="<tool_call>"),
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def quant(*words):
    return CliRunner().invoke(app, ["bench", "quant", *map(str, words)], catch_exceptions=False)


def test_rungs_agree_in_meaning_whatever_the_spelling(mock):
    lower = right_except(RESPELLED | CHANGED)
    mock.answer = lambda body: lower(body) if body["model"] == "small" else right_answer(body)
    result = quant(f"top={mock.url}", f"low={mock.url}", "--model", "low=small", "--json", "q.json")

    assert result.exit_code == 0
    agreement = read("q.json")["agreement"]["low"]
    assert fraction(agreement["tools"]) == (16, 18)
    assert fraction(agreement["arguments"]) == (12, 14)
    assert (agreement["correct"]["only_first"], agreement["correct"]["only_second"]) == (0, 3)
    assert "rounded" not in result.stdout


def test_saved_runs_make_a_ladder_with_their_baselines_and_need_no_server(mock, bench):
    mock.answer = right_answer
    bench("accuracy", "--limit", 4, "--save", "bf16.json")
    mock.answer = right_except({"enum": Answer(content="<tool_call>")})
    bench("accuracy", "--limit", 4, "--json", "free.json")
    mock.requests.clear()
    flags = "--unconstrained", "int4=free.json", "--rounded", "int4", "--json", "q.json"
    result = quant("bf16.json", "int4=bf16.json", *flags)

    assert not mock.requests
    assert re.search(r"int4 +rounded +100\.0%, 4/4 .* 75\.0%, 3/4", result.stdout)
    assert "not a quantised kernel: int4." in result.stdout
    assert quant("--from", "q.json", "--html", "q.html").stdout == result.stdout
    assert "not a quantised kernel: int4." in Path("q.html").read_text()


def test_a_folder_of_rounded_weights_is_known_by_its_note(mock, tmp_path):
    Recipe(source="m", bits=4, group_size=32, tensors=1, relative_error=0.1).write(tmp_path)
    result = quant(f"a={mock.url}", f"b={mock.url}", "--model", f"b={tmp_path}", "--limit", 1)
    assert re.search(r"b +rounded to int4 in groups of 32", result.stdout)


def test_an_unconstrained_run_asks_for_no_constraint(mock):
    flags = "--unconstrained", f"b={mock.url}", "--strict", "--tool-choice", "required"
    quant(f"a={mock.url}", f"b={mock.url}", *flags, "--limit", 1)
    asked = [(r["tool_choice"], "strict" in r["tools"][0]["function"]) for r in mock.requests]
    assert asked == [("required", True), ("required", True), ("auto", False)]


def test_a_rung_that_fails_keeps_those_above_it(mock):
    down = Answer(content="down", status=500)
    mock.answer = lambda body: down if body["model"] == "small" else right_answer(body)
    rungs = (f"{label}={mock.url}" for label in "abc")
    result = quant(*rungs, "--model", "b=small", "--limit", 2, "--json", "q.json")

    assert result.exit_code == 1
    run = read("q.json")
    assert [rung["run"]["summary"]["correct"]["hits"] for rung in run["rungs"]] == [2, 0]
    assert fraction(run["agreement"]["b"]["tools"]) == (0, 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a=URL", "two rungs or more"),
        ("a=URL URL", "is not LABEL=URL"),
        ("a=URL a=URL", "the label 'a' is taken"),
        ("a=URL b=absent.json", "cannot read absent.json"),
        ("a=URL b=URL/elsewhere", "lists no model"),
        ("a=URL b=URL --rounded c", "no rung is named 'c'; they are a, b"),
        ("a=URL b=run.json --limit 1", "b shares no case with a"),
        ("a=URL b=run.json --json run.json", "is an input"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(mock, bench, words, message):
    bench("accuracy", "--cases", write_cases("c.jsonl", "array"), "--json", "run.json")
    mock.requests.clear()
    result = quant(*words.replace("URL", mock.url).split())
    assert (result.exit_code, len(result.stderr.splitlines()), mock.requests) == (1, 1, [])
    assert message in result.stderr
