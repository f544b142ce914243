from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from serve.cli.main import app
from tests.loadtest.closing_endpoint import ClosingEndpoint, choice
from tests.loadtest.labelled_model import (
    CASES,
    WITH_CALLS,
    case_of,
    fraction,
    read,
    right_answer,
    write_cases,
)
from tests.loadtest.mock_endpoint import Answer

LISBON = ("get_weather", '{"city": "Lisbon", "unit": "celsius"}')
CUT_CITY = Answer([("get_weather", '{"city": "Lis"}')], finish_reason="length")
HARD, FINISH = ("close", "force"), ("finish", None)


def test_a_case_is_primed_then_sent_at_the_ample_budget_and_at_each_other(mock, bench):
    mock.answer = right_answer
    assert bench("ladder", "--budgets", "8, 2,8", "--json", "run.json").exit_code == 0

    sent = [
        (name, [request["max_tokens"] for request in requests])
        for name, requests in groupby(mock.requests, lambda request: case_of(request).id)
    ]
    assert sent == [(name, [1, 512, 2, 8]) for name in WITH_CALLS]
    assert {request["tool_choice"] for request in mock.requests} == {"required"}
    assert read("run.json")["skipped"] == 4


@pytest.mark.parametrize("flags", [[], ["--stream"]])
@pytest.mark.parametrize(
    ("answer", "grade"),
    [
        (Answer([LISBON], finish_reason="length"), "correct"),
        (CUT_CITY, "harmful"),
        (Answer([LISBON, LISBON]), "harmful"),
        (Answer(finish_reason="length"), "empty or error"),
        (Answer(content="Let me", finish_reason="length"), "empty or error"),
        (Answer(content="cannot parse", status=400), "empty or error"),
        (Answer(content="<tool_call>", finish_reason="length"), "leaked"),
        (Answer(content='[{"na', finish_reason="length"), "leaked"),
        (Answer([LISBON], content="<tool_call>"), "leaked"),
        (Answer([("get_weather", '{"city": "Lis')]), "broken"),
        (Answer([("get_weather", "")]), "broken"),
        (Answer([LISBON, ("get_weather", "{}")]), "broken"),
        (Answer([("get_we", "{}")]), "broken"),
    ],
)
def test_each_reply_has_one_class(mock, bench, answer, grade, flags):
    mock.answer = lambda body: answer if body["max_tokens"] == 3 else right_answer(body)
    bench("ladder", "--limit", 1, "--budgets", 3, *flags, "--json", "run.json")
    grades = read("run.json")["summary"]["3"]["grades"]
    assert {name: count for name, count in grades.items() if count} == {grade: 1}
    assert mock.requests[-1].get("stream", False) == bool(flags)


def test_only_cases_that_are_correct_at_the_ample_budget_can_stay_correct(mock, bench):
    right_at = {"enum": {8, 512}, "optional": {512}, "non-ascii": {8}}

    def answer(body):
        is_right = body["max_tokens"] in right_at.get(case_of(body).id, ())
        return right_answer(body) if is_right else CUT_CITY

    mock.answer = answer
    result = bench("ladder", "--limit", 8, "--budgets", 8, "--json", "run.json")

    rung = read("run.json")["summary"]["8"]
    assert fraction(rung["correct"]) == (2, 8)
    assert fraction(rung["kept"]) == (1, 2)
    assert fraction(rung["right_tool"]) == fraction(rung["executable"]) == (3, 8)
    assert "the ample budget cut 6 of the replies" in result.stdout


def test_errors_at_small_budgets_are_results_but_at_the_ample_one_stop_the_run(mock, bench):
    refusal = Answer(content="cut", status=500)
    mock.answer = lambda body: refusal if body["max_tokens"] < 512 else right_answer(body)
    assert bench("ladder", "--limit", 6, "--json", "run.json").exit_code == 0
    assert [*read("run.json")["summary"]] == ["1", "2", "3", "5", "8", "16", "32", "64", "512"]

    mock.answer = lambda body: refusal
    assert bench("ladder", "--budgets", 1, "--json", "run.json").exit_code == 1
    assert len(read("run.json")["climbs"]) == 6


@pytest.fixture
def callseal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ClosingEndpoint() as server:
        server.answer = lambda body: choice(LISBON)
        yield server


def policies_sent(server, *flags):
    own = ["--limit=1", "--budgets=2", f"--url={server.url}", "--json=run.json"]
    assert CliRunner().invoke(app, ["bench", "ladder", *own, *flags]).exit_code == 0
    return [(body.get("on_truncation"), body.get("on_override")) for body in server.requests]


def test_callseal_is_primed_under_a_hard_limit_and_measured_under_both_policies(callseal):
    def answer(body):
        is_cut = body["on_truncation"] == "close" and body["max_tokens"] == 2
        return choice(*CUT_CITY.calls) if is_cut else choice(LISBON)

    callseal.answer = answer
    callseal.usage = {"completion_tokens": 30, "completion_tokens_details": {"forced_tokens": 21}}
    assert policies_sent(callseal) == [HARD, FINISH, FINISH, HARD, HARD, HARD]
    assert read("run.json")["summary"]["2"]["chosen_tokens"]["mean"] == 9

    shown = CliRunner().invoke(app, ["bench", "ladder", "--from=run.json"]).stdout
    finish, close = (row for row in map(str.split, shown.splitlines()) if row[:2] == ["2", "9.0"])
    assert finish[4:] == ["1", "0", "0", "0", "0", "0", "1/1", "0/1"]
    assert close[4:] == ["0", "0", "0", "0", "0", "1", "0/1", "1/1"]
    assert shown.index("run, finish:") < shown.index("run, close:")


@pytest.mark.parametrize(
    ("flags", "unknown", "sent"),
    [
        (["--on-truncation=finish"], {}, [HARD, FINISH, FINISH]),
        (['--extra-body={"on_truncation": "close"}'], {}, [HARD] * 3),
        ([], {"on_truncation": "finish", "on_override": "force"}, [("close", None)] * 3),
    ],
)
def test_only_the_policies_that_are_wanted_and_known_are_run(callseal, flags, unknown, sent):
    callseal.unknown = unknown
    assert policies_sent(callseal, *flags) == sent


def test_another_server_is_measured_once_and_gets_no_field_of_ours(callseal):
    callseal.owner = "vllm"
    assert policies_sent(callseal) == [(None, None)] * 3


def test_one_of_two_right_calls_is_incomplete_and_does_no_harm(mock, bench):
    case = next(name for name, case in CASES.items() if len(case.expected) == 2)

    def answer(body):
        return Answer(right_answer(body).calls[: body["max_tokens"]])

    mock.answer = answer
    bench("ladder", "--cases", write_cases("two.jsonl", case), "--budgets", 1, "--json", "run.json")
    rung = read("run.json")["summary"]["1"]
    assert rung["grades"]["incomplete"] == 1
    assert fraction(rung["same"]) == fraction(rung["differing"]) == (0, 1)


def test_a_run_of_the_first_release_still_opens():
    saved = Path(__file__).with_name("ladder_v1.json")
    shown = CliRunner().invoke(app, ["bench", "ladder", f"--from={saved}"]).stdout
    assert " 0 0 0 0 0 1 0/1 1/1 ample " in " ".join(shown.split())


def test_times_with_an_uncached_prompt_are_flagged(mock, bench):
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}}
    mock.answer = lambda body: Answer([LISBON], usage=usage)
    assert "only 0% of prompt tokens" in bench("ladder", "--limit", 1, "--budgets", 1).stdout


def test_saved_runs_are_drawn_again_without_a_server(mock, bench):
    bench("ladder", "--limit", 1, "--budgets", 4, "--json", "peer.json")
    mock.answer = right_answer
    flags = ["--against", "peer.json", "--label", "<ours> $x$"]
    live = bench("ladder", "--limit", 2, *flags, "--json", "run.json", "--picture", "live.svg")
    outputs = ["--picture", "again.svg", "--html", "run.html"]
    again = CliRunner().invoke(app, ["bench", "ladder", "--from", "run.json", *flags, *outputs])

    assert again.stdout == live.stdout
    assert "peer ran other cases" in again.stdout
    assert Path("again.svg").read_bytes() == Path("live.svg").read_bytes()
    words = {text.strip() for text in ElementTree.parse("again.svg").getroot().itertext()}
    assert {"<ours> $x$", "peer", "ample", "64", "100", "broken arguments"} <= words
    assert Path("run.html").read_text().count('src="data:image/svg+xml') == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budgets", "1,,2"], "--budgets ''"),
        (["--budgets", "0"], "greater than 0"),
        (["--max-tokens", "64"], "raise --max-tokens"),
        (["--picture", "ladder.png"], "end its name in .svg"),
        (["--picture", "absent/ladder.svg"], "there is no folder absent"),
        (["--on-truncation", "finish,cut"], "--on-truncation 'cut'"),
        (["--on-truncation=drop", '--extra-body={"on_truncation": "close"}'], "leave it to"),
        (["--from", "run.json"], "give either --url"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(mock, bench, flags, message):
    result = bench("ladder", *flags)
    assert (result.exit_code, len(result.stderr.splitlines()), mock.requests) == (1, 1, [])
    assert message in result.stderr
