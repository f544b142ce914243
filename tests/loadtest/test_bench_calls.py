import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loadtest.calls.run import CallsRun
from serve.cli.main import app
from tests.loadtest.mock_endpoint import Answer

USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 20,
    "prompt_tokens_details": {"cached_tokens": 96},
    "completion_tokens_details": {"forced_tokens": 15, "sampled_tokens": 6},
}


def weather(arguments, usage=USAGE):
    return Answer([("get_weather", json.dumps(arguments))], usage=usage)


def always_lisbon(body):
    return weather({"city": "Lisbon", "unit": "celsius"})


def test_each_case_is_primed_then_timed_and_scored(mock, bench):
    mock.answer = always_lisbon
    result = bench("calls", "--limit", 3, "--max-tokens", 16, "--json", "run.json")

    assert result.exit_code == 0
    assert [request["max_tokens"] for request in mock.requests] == [1, 16] * 3
    assert mock.requests[0] | {"max_tokens": 16} == mock.requests[1]
    assert {(r["temperature"], r["tool_choice"]) for r in mock.requests} == {(0, "required")}
    run = json.loads(Path("run.json").read_text())
    summary = run["summary"]
    assert run["format_version"] == 1
    assert (summary["valid"]["hits"], summary["correct"]["hits"]) == (2, 1)
    assert (summary["share_not_forced"], summary["share_sampled"]) == (0.25, 0.3)
    assert summary["share_of_prompt_cached"] == 0.96
    assert "30.0%" in result.stdout


def test_a_peer_without_token_details_is_compared_over_the_shared_cases(mock, bench):
    mock.answer = lambda body: weather({"city": "Nairobi"}, {"completion_tokens": 20})
    bench("calls", "--limit", 2, "--json", "peer.json")
    assert json.loads(Path("peer.json").read_text())["summary"]["share_sampled"] is None

    result = bench("calls", "--limit", 1, "--label", "ours", "--against", "peer.json")
    assert "ours over peer" in result.stdout
    assert "peer ran other cases" in result.stdout


@pytest.mark.parametrize(("choice", "valid"), [("required", 0), ("auto", 1)])
def test_prose_is_valid_only_where_a_call_was_optional(bench, choice, valid):
    bench("calls", "--limit", 1, "--tool-choice", choice, "--json", "run.json")
    summary = json.loads(Path("run.json").read_text())["summary"]
    assert (summary["valid"]["hits"], summary["correct"]["hits"]) == (valid, 0)


def test_a_server_that_fails_midway_stops_the_run_and_keeps_its_results(mock, bench):
    def answer(body):
        return always_lisbon(body) if len(mock.requests) <= 2 else Answer([], "down", status=500)

    mock.answer = answer
    result = bench("calls", "--json", "run.json")

    assert result.exit_code == 1
    run = json.loads(Path("run.json").read_text())
    assert len(run["outcomes"]) == 6
    assert run["summary"]["seconds_per_call"]["count"] == 1
    assert "HTTP 500: down" in run["stopped_early"]


def test_a_run_without_one_answer_leaves_an_earlier_file_alone(mock, bench):
    Path("run.json").write_text("earlier")
    mock.answer = lambda body: Answer([], "no such model", status=404)
    result = bench("calls", "--json", "run.json")
    assert result.exit_code == 1
    assert "no such model" in result.stderr
    assert Path("run.json").read_text() == "earlier"


def test_text_from_users_and_servers_stays_text(mock, bench):
    mock.answer = lambda body: Answer(content="<script>alert(1)</script>")
    result = bench("calls", "--limit", 1, "--label", "[/b]$x_$<i>\x1b[2J", "--html", "run.html")

    assert r"[/b]$x_$<i>\x1b[2J" in result.stdout
    page = Path("run.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<i>" not in page
    assert 'src="data:image/svg+xml' in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--json", "absent/run.json"], "there is no folder absent"),
        (["--against", "absent.json"], "cannot read absent.json"),
        (["--against", "other.json"], "not the JSON of `callseal bench calls`: format_version"),
        (["--against", "other.json", "--json", "other.json"], "is an earlier run"),
        (["--cases", "absent.jsonl"], "cannot read absent.jsonl"),
        (["--url", "localhost:8000"], "is not a URL"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(mock, bench, flags, message):
    Path("other.json").write_text('{"format_version": 2}')
    result = bench("calls", *flags)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not mock.requests


def test_a_missing_extra_says_what_to_install(bench, monkeypatch):
    monkeypatch.setattr("loadtest.cli.find_spec", lambda name: None)
    refused = bench("calls")
    assert refused.exit_code == 1
    assert "pip install '.[bench]'" in refused.stderr
    for arguments in (["--help"], ["calls", "--help"]):
        helped = CliRunner().invoke(app, ["bench", *arguments])
        assert helped.exit_code == 0
        assert "'.[bench]'" in helped.output


def test_a_misspelt_benchmark_gets_a_suggestion():
    assert "'accuracy'" in CliRunner().invoke(app, ["bench", "acuracy"]).output


@pytest.mark.parametrize(("name", "flag"), [("calls", "--cases"), ("ttft", "--tools-file")])
def test_results_never_replace_an_input(bench, name, flag):
    Path("mine.json").write_text("mine")
    assert "mine.json is an input" in bench(name, flag, "mine.json", "--json", "mine.json").stderr
    assert Path("mine.json").read_text() == "mine"


def test_a_run_of_the_first_release_opens_whole_and_stands_beside_a_new_one(mock, bench):
    stored = Path(__file__).with_name("calls_v1.json")
    then, now = json.loads(stored.read_text()), CallsRun.read(stored).model_dump(mode="json")
    assert (now["outcomes"], now["summary"]) == (then["outcomes"], then["summary"])
    mock.answer = always_lisbon
    result = bench("calls", "--limit", 2, "--against", stored)
    assert "with the same calls" in result.stdout
    assert "warning" not in result.stdout
