import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loadtest.accuracy.run import AccuracyRun
from serve.cli.main import app
from tests.loadtest.labelled_model import read, right_answer, right_except, write_cases
from tests.loadtest.mock_endpoint import Answer

PASS, UNMEASURED, WORSE = 0, 1, 3
ANY_SPEED = "--max-slowdown", 1e6, "--max-tail-slowdown", 1e6
WRONG = Answer([("get_weather", '{"city": "Porto"}')])
BROKEN = Answer([("get_weather", '{"city": ')])


@pytest.fixture(autouse=True)
def baseline(mock, bench):
    """Nine of ten are correct, all are valid, and each took a second."""
    mock.answer = right_except({"enum": WRONG})
    bench("accuracy", "--limit", 10, "--save", "base.json")
    with_times("base.json", [1] * 10)
    mock.requests.clear()


def with_times(path, times):
    run = read("base.json")
    for outcome, seconds in zip(run["outcomes"], times, strict=True):
        outcome["seconds"] = seconds
    Path(path).write_text(json.dumps(run))


def compare_saved(*words):
    arguments = ["bench", "compare", *map(str, words)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def worse_in(path):
    return [check["name"] for check in read(path)["checks"] if not check["passed"]]


def test_a_baseline_is_measured_again_with_its_own_cases_settings_and_model(mock, bench):
    cases = write_cases("mine.jsonl", "array", "no-call-greeting", "nested")
    flags = "--tool-choice", "required", "--seed", 3, "--strict", "--extra-body", '{"top_k": 2}'
    bench("accuracy", "--cases", cases, *flags, "--model", "other", "--save", "mine.json")
    Path(cases).unlink()

    assert bench("compare", "mine.json", *ANY_SPEED, "--keep-run", "run.json").exit_code == PASS
    assert len(mock.requests) == 4
    assert mock.requests[:2] == mock.requests[2:]
    assert compare_saved("mine.json", "run.json", *ANY_SPEED).exit_code == PASS


@pytest.mark.parametrize(
    ("answers", "flags", "worse"),
    [
        ({}, [], []),
        ({"enum": BROKEN}, [], ["schema-valid"]),
        ({"enum": Answer(content="<tool_call>")}, [], ["schema-valid"]),
        ({"enum": BROKEN}, ["--max-validity-drop", 10], []),
        ({"enum": WRONG, "optional": WRONG}, [], ["correct"]),
        ({"enum": WRONG, "optional": WRONG}, ["--max-accuracy-drop", 9.9], ["correct"]),
        ({"enum": WRONG, "optional": WRONG}, ["--max-accuracy-drop", 10], []),
    ],
)
def test_validity_and_accuracy_are_gated(mock, bench, answers, flags, worse):
    mock.answer = right_except(answers)
    result = bench("compare", "base.json", *ANY_SPEED, *flags, "--json", "verdict.json")
    assert worse_in("verdict.json") == worse
    assert result.exit_code == (WORSE if worse else PASS)
    assert read("verdict.json")["verdict"] == ("worse" if worse else "pass")


@pytest.mark.parametrize(
    ("times", "flags", "worse"),
    [
        ([1.25] * 10, [], []),
        ([1.3] * 10, [], ["median time"]),
        ([1.3] * 10, ["--max-slowdown", 1.4], []),
        ([1] * 9 + [3], [], ["p95 time"]),
        ([1] * 9 + [3], ["--max-tail-slowdown", 3], []),
    ],
)
def test_latency_is_gated(times, flags, worse):
    with_times("run.json", times)
    result = compare_saved("base.json", "run.json", *flags, "--json", "verdict.json")
    assert worse_in("verdict.json") == worse
    assert result.exit_code == (WORSE if worse else PASS)


def test_a_model_that_stops_calling_is_worse(mock, bench):
    mock.answer = lambda body: Answer(content="I cannot.")
    result = bench("compare", "base.json", *ANY_SPEED, "--html", "verdict.html")
    assert result.exit_code == WORSE
    assert "no call: I cannot." in Path("verdict.html").read_text()


def test_a_failed_request_never_passes_whatever_the_tolerances(mock, bench):
    mock.answer = right_except({"enum": Answer(content="busy", status=503)})
    loose = "--max-validity-drop", 100, "--max-accuracy-drop", 100, *ANY_SPEED
    result = bench("compare", "base.json", *loose, "--keep-run", "run.json")

    assert result.exit_code == UNMEASURED
    assert "HTTP 503: busy" in result.stderr
    assert compare_saved("run.json", "base.json", *loose).exit_code == UNMEASURED


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: run.update(stopped_early="interrupted"), "stopped early"),
        (lambda run: run["outcomes"].pop(), "holds 9 of its 10 cases"),
        (lambda run: run.update(outcomes=[], planned=0), "holds 0 of its 0 cases"),
        (lambda run: run["settings"].update(concurrency=8), "concurrency 8, not 1"),
        (lambda run: run.update(format_version=2), "format_version"),
    ],
)
def test_a_run_that_cannot_be_compared_is_refused(edit, message):
    run = read("base.json")
    edit(run)
    Path("run.json").write_text(json.dumps(run))
    result = compare_saved("base.json", "run.json")
    assert (result.exit_code, message in result.stderr) == (UNMEASURED, True)


def test_a_case_that_kept_its_id_but_changed_is_a_different_case(mock, bench):
    mock.answer = right_answer
    cases = Path(write_cases("c.jsonl", "enum"))
    bench("accuracy", "--cases", cases, "--save", "before.json")
    cases.write_text(cases.read_text().replace("The city's name.", "A city."))
    bench("accuracy", "--cases", cases, "--json", "after.json")

    result = compare_saved("before.json", "after.json", *ANY_SPEED)
    assert result.exit_code == UNMEASURED
    assert "different cases, such as 'enum'" in result.stderr


def test_only_a_saved_baseline_can_be_sent_again(bench):
    bench("accuracy", "--limit", 1, "--json", "run.json")
    assert "holds no cases to send" in bench("compare", "run.json").stderr


@pytest.mark.parametrize(
    "flags", [["base.json"], ["--json", "base.json"], ["--keep-run", "base.json"]]
)
def test_bad_input_sends_nothing_and_leaves_the_baseline(mock, bench, flags):
    before = Path("base.json").read_text()
    result = bench("compare", "base.json", *flags)
    assert (result.exit_code, len(result.stderr.splitlines())) == (UNMEASURED, 1)
    assert (mock.requests, Path("base.json").read_text()) == ([], before)


def test_a_run_that_tries_no_call_does_not_pass_for_valid(mock, bench):
    mock.answer = lambda body: Answer(content="No.")
    result = bench("compare", "base.json", *ANY_SPEED, "--max-accuracy-drop", 100)
    assert result.exit_code == UNMEASURED
    assert "tried no call" in result.stderr


def test_a_baseline_whose_keys_were_sorted_is_refused_before_any_request(mock, bench):
    Path("sorted.json").write_text(json.dumps(read("base.json"), sort_keys=True))
    result = bench("compare", "sorted.json")
    assert result.exit_code == UNMEASURED
    assert "keys reordered" in result.stderr
    assert not mock.requests


def test_a_baseline_of_the_first_release_opens_whole_and_gates_a_server(mock, bench):
    stored = Path(__file__).with_name("baseline_v1.json")
    then, now = read(stored), AccuracyRun.read(stored).model_dump(mode="json")
    assert now["cases"] == then["cases"]
    for old, new in zip(then["outcomes"], now["outcomes"], strict=True):
        assert old.items() <= new.items()
    mock.answer = right_answer
    assert bench("compare", stored, *ANY_SPEED).exit_code == PASS
    mock.answer = lambda body: WRONG
    assert bench("compare", stored, *ANY_SPEED).exit_code == WORSE
