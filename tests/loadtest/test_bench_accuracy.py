import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loadtest.client.reply import Reply
from serve.cli.main import app
from tests.loadtest import closing_endpoint as closing
from tests.loadtest.labelled_model import (
    CASES,
    WITH_CALLS,
    case_of,
    fraction,
    read,
    right_answer,
    right_except,
    write_cases,
)
from tests.loadtest.mock_endpoint import Answer

WRONG_CITY = Answer([("get_weather", '{"city": "Porto"}')])
DOWN = Answer(content="down", status=500)


def test_the_built_in_cases_cover_each_kind_and_can_all_be_met(mock, bench):
    mock.answer = right_answer
    assert bench("accuracy", "--json", "run.json").exit_code == 0

    run = read("run.json")
    assert (run["format_version"], run["benchmark"], "cases" in run) == (1, "accuracy", False)
    assert fraction(run["summary"]["correct"]) == (len(CASES), len(CASES))
    assert {len(case.expected) for case in CASES.values()} == {0, 1, 2, 3}
    assert any(len(case.tools) > len(case.expected) == 1 for case in CASES.values())
    assert all(request["stream"] for request in mock.requests)


def test_a_refused_value_is_a_miss_of_its_own_kind_and_no_failure(tmp_path, monkeypatch):
    def answer(body):
        forced = closing.choice(*right_answer(body).calls) | closing.OVERRIDES
        return forced if body.get("on_override") == "force" else closing.OVERRIDDEN

    monkeypatch.chdir(tmp_path)
    with closing.ClosingEndpoint() as server:
        server.answer = answer
        command = ["bench", "accuracy", f"--url={server.url}"]
        forcing = '--extra-body={"on_override": "force"}'
        CliRunner().invoke(app, [*command, forcing, "--json=force.json"])
        result = CliRunner().invoke(app, [*command, "--save=retry.json", "--against=force.json"])

    assert result.exit_code == 0
    force, retry = (read(f"{name}.json")["summary"] for name in ("force", "retry"))
    names = "correct", "overridden", "refused"
    assert [force[name]["hits"] for name in names] == [18, 18, 0]
    assert [retry[name]["hits"] for name in names] == [0, 18, 18]
    assert (retry["failed"], retry["valid"]["count"]) == (0, 0)
    assert retry["seconds_per_call"]["count"] == len(WITH_CALLS)
    assert "refused as overridden" in result.stdout


def test_each_kind_of_miss_lowers_its_own_rates(mock, bench):
    mock.answer = right_except(
        {
            "enum": WRONG_CITY,
            "optional": Answer(content='<tool_call>{"name": "get_weather"'),
            "pattern": Answer([("convert_currency", '{"amount": 2')]),
            "bounded-number": Answer([("set_timer", '{"minutes": 0}')]),
            "boolean": Answer(content="Which day?"),
            "array": DOWN,
            "among-three": Answer([("set_timer", '{"minutes": 6}')]),
            "no-call-greeting": WRONG_CITY,
        }
    )
    result = bench("accuracy", "--json", "run.json")

    run = read("run.json")
    summary = run["summary"]
    assert fraction(summary["valid"]) == (10, 14)
    assert fraction(summary["correct"]) == (10, 18)
    assert fraction(summary["right_tool"]) == (10, 14)
    assert fraction(summary["right_arguments"]) == (7, 14)
    assert fraction(summary["rightly_no_call"]) == (3, 4)
    assert list(summary["call_or_not"].values()) == [12, 1, 2]
    assert (summary["failed"], summary["seconds"]["count"]) == (1, 17)
    assert run["outcomes"][0]["calls"] == [["get_weather", '{"city": "Porto"}']]
    assert run["outcomes"][4]["content"] == "Which day?"
    assert "0.889" in result.stdout
    assert "first array: HTTP 500: down" in result.stdout


def test_required_skips_cases_where_no_call_is_right_and_wants_a_call(mock, bench):
    mock.answer = right_except({"enum": Answer(content="Sunny.")})
    bench("accuracy", "--tool-choice", "required", "--json", "run.json")

    run = read("run.json")
    assert [case_of(request).id for request in mock.requests] == WITH_CALLS
    assert (run["planned"], run["skipped"]) == (14, 4)
    assert fraction(run["summary"]["valid"]) == (13, 14)


def test_options_reach_each_request_and_each_case_keeps_a_seed_of_its_own(mock, bench):
    flags = "--limit", 2, "--strict", "--temperature", 1, "--extra-body", '{"top_k": 5}'
    for seed in 7, 7, 8:
        bench("accuracy", *flags, "--seed", seed)

    seeds = [request["seed"] for request in mock.requests]
    assert seeds[:2] == seeds[2:4]
    assert len(set(seeds)) == 4
    for request in mock.requests:
        assert (request["temperature"], request["top_k"]) == (1, 5)
        assert request["tools"][0]["function"]["strict"] is True


def test_the_limit_and_the_figures_are_for_each_file(mock, bench):
    mock.answer = right_except({"enum": WRONG_CITY})
    write_cases("a.jsonl", "enum", "optional", "pattern")
    write_cases("b.jsonl", "array", "nested", "boolean")
    bench("accuracy", "--cases", "a.jsonl", "--cases", "b.jsonl", "--limit", 2, "--json", "r.json")

    by_file = read("r.json")["by_file"]
    assert {name: fraction(s["correct"]) for name, s in by_file.items()} == {
        "a": (1, 2),
        "b": (2, 2),
    }


def test_concurrent_requests_overlap_and_are_kept_in_order(mock, bench):
    together = threading.Barrier(3, timeout=30)

    def answer(body):
        together.wait()
        return right_answer(body)

    mock.answer = answer
    bench("accuracy", "--limit", 6, "--concurrency", 3, "--json", "run.json")
    assert [o["id"] for o in read("run.json")["outcomes"] if o["correct"]] == [*CASES][:6]


def test_runs_are_paired_case_by_case_even_without_a_server(mock, bench):
    mock.answer = right_except({"enum": WRONG_CITY, "optional": WRONG_CITY, "non-ascii": DOWN})
    bench("accuracy", "--limit", 10, "--json", "peer.json")
    mock.answer = right_except({"optional": WRONG_CITY, "array": Answer(content="<b>No</b>")})
    live = bench("accuracy", "--limit", 10, "--json", "ours.json", "--against", "peer.json")

    assert re.search(r"built-in +10 +6 +2 +1 +\+10\.0 \(-\d.* to \+\d.*\) +7", live.stdout)
    assert re.search(r"enum +correct: .*Lisbon.* wrong arguments: .*Porto", live.stdout)
    assert "optional" not in live.stdout
    flags = ["--from", "ours.json", "--against", "peer.json", "--html", "run.html"]
    assert CliRunner().invoke(app, ["bench", "accuracy", *flags]).stdout == live.stdout
    assert "&lt;b&gt;No" in Path("run.html").read_text()


def test_models_run_in_turn_into_files_of_their_own(mock, bench):
    mock.answer = lambda body: right_answer(body) if body["model"] == "org/big" else WRONG_CITY
    models = "--model", "org/big", "--model", "small"
    result = bench("accuracy", *models, "--limit", 2, "--json", "run.json")

    assert [request["model"] for request in mock.requests] == ["org/big"] * 2 + ["small"] * 2
    assert read("run.org-big.json")["summary"]["correct"]["hits"] == 2
    assert read("run.small.json")["summary"]["correct"]["hits"] == 0
    assert "small less org/big" in result.stdout


def test_a_server_that_fails_midway_stops_the_run_and_keeps_its_results(mock, bench):
    mock.answer = lambda body: right_answer(body) if len(mock.requests) <= 2 else DOWN
    result = bench("accuracy", "--json", "run.json")
    assert result.exit_code == 1
    assert "requests keep failing: HTTP 500: down" in result.stderr
    assert len(read("run.json")["outcomes"]) == len(mock.requests) == 7


def test_an_interrupt_keeps_the_replies_and_waits_for_no_other(mock, tmp_path):
    asked_again, over = threading.Event(), threading.Event()

    def answer(body):
        if len(mock.requests) == 8:
            asked_again.set()
            over.wait()
        return right_answer(body)

    mock.answer = answer
    start = [sys.executable, "-c", "from serve.cli.main import main; main()", "bench", "accuracy"]
    with subprocess.Popen([*start, "--url", mock.url, "--json", tmp_path / "run.json"]) as process:
        try:
            assert asked_again.wait(120)
            process.terminate()
            assert process.wait(120) == 1
        finally:
            over.set()
    run = read(tmp_path / "run.json")
    assert run["stopped_early"] == "interrupted"
    assert [outcome["id"] for outcome in run["outcomes"]] == [*CASES][:7]


def test_an_incomplete_run_never_replaces_a_baseline(mock, bench):
    Path("base.json").write_text("earlier")
    mock.answer = right_except({"optional": DOWN})
    result = bench("accuracy", "--limit", 3, "--save", "base.json")

    assert result.exit_code == 1
    assert Path("base.json").read_text() == "earlier"
    assert len(read("base.incomplete.json")["outcomes"]) == 3


def test_a_pause_lies_between_chunks_that_carry_something():
    reply = Reply()
    for seconds, choice in [
        (1, {"delta": {"role": "assistant", "content": ""}}),
        (2, {"delta": {"reasoning": "Hm."}}),
        (4, {"delta": {"tool_calls": [{"function": {"name": "f"}}]}}),
        (5, {"delta": {}}),
        (9, {"delta": {}, "finish_reason": "tool_calls"}),
    ]:
        reply.add({"choices": [choice]}, seconds)
    assert reply.pauses == [2, 5]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--extra-body", "[1]"], "--extra-body '[1]'"),
        (["--extra-body", '{"max_tokens": 5}'], "use --max-tokens"),
        (["--extra-body", '{"top_p": NaN}'], "give a finite number"),
        (["--temperature", "inf"], "--temperature inf"),
        (["--cases", "a.jsonl", "--cases", "a.jsonl"], "is also in a.jsonl"),
        (["--cases", "a.jsonl", "--tool-choice", "required"], "no call is right in any"),
        (["--cases", "a.jsonl", "--json", "a.jsonl"], "is an input"),
        (["--json", "r.json", "--save", "r.json"], "two outputs are named"),
        (["--model", "a/b", "--model", "a:b", "--json", "r.json"], "two outputs are named"),
        (["--save", "absent/base.json"], "there is no folder absent"),
        (["--against", "a.jsonl"], "not the JSON of `callseal bench accuracy`"),
        (["--from", "run.json"], "--from without --url"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(mock, bench, flags, message):
    write_cases("a.jsonl", "no-call-greeting")
    result = bench("accuracy", *flags)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not mock.requests
