import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loadtest.joint.figures import Contest, Ratio
from loadtest.joint.run import JointRun
from serve.cli.main import app
from tests.loadtest.joint.agent_model import (
    PROSE,
    arm_of,
    call,
    case_of,
    formatted,
    ideal,
    ideal_except,
)
from tests.loadtest.labelled_model import fraction, read
from tests.loadtest.mock_endpoint import Answer

ONE_REQUEST_EACH = "--no-warm", "--budgets", "none"


@pytest.fixture
def joint(mock, bench):
    """Gives what is printed and the JSON, for the first cases of each built-in file."""

    def run(answer, *flags, limit=2):
        mock.answer = answer
        result = bench("joint", "--limit", limit, "--json", "run.json", *flags)
        assert result.exit_code == 0, result.output
        return result.stdout, read("run.json")

    return run


def test_an_ideal_server_gets_full_marks_on_every_built_in_case(joint):
    printed, run = joint(ideal, "--no-warm", "--budgets", 2, "--arms", "tools,both", limit=99)
    both = run["summary"]["arms"]["both"]
    assert both["beside_tools"] == {"both": 10, "only_first": 0, "only_second": 0, "neither": 40}
    assert fraction(both["right"]) == fraction(both["fit"]["every"]) == (40, 40)
    assert fraction(run["summary"]["by_budget"]["2"]["after_result"]) == (20, 20)
    assert "warning" not in printed


def test_a_format_that_suppresses_calls_is_caught(joint):
    printed, run = joint(ideal_except("both", formatted))
    assert "before_results: the format suppresses calls, by -100.0" in printed
    assert run["by_file"]["before_results"]["arms"]["both"]["beside_tools"]["only_second"] == 2
    assert printed.count("warning") == 1


def test_a_tilt_toward_calling_is_caught_and_costs_right_answers(joint):
    printed, run = joint(ideal_except("both", call))
    assert "questions: the format tilts toward calling, by +100.0" in printed
    contest = run["summary"]["against_two_passes"]
    assert contest["right"] == {"both": 0, "only_first": 0, "only_second": 4, "neither": 0}
    assert contest["time"] is None


def test_lost_calls_do_not_cancel_gained_ones(joint):
    def contrary(body):
        return formatted(body) if case_of(body).expected else call(body)

    printed, _ = joint(ideal_except("both", contrary))
    assert "suppresses calls" in printed
    assert "tilts toward calling" in printed


@pytest.mark.parametrize("text", [PROSE, "", '{"celsius": "11"}', '{"celsius": 11} Done.'])
def test_a_format_that_breaks_after_a_tool_result_is_caught(joint, text):
    def careless(body):
        return Answer(content=text) if case_of(body).follows_result else ideal(body)

    printed, run = joint(ideal_except("both", careless), limit=1)
    both = run["summary"]["arms"]["both"]
    assert fraction(both["fit"]["every"]) == fraction(both["right"]) == (1, 2)
    assert fraction(both["fit"]["after_result"]) == (0, 1)
    assert "1 of 2 answers break the format in the arm both" in printed


@pytest.mark.parametrize("cut", [Answer(content='{"', finish_reason="length"), Answer(status=500)])
def test_a_format_that_breaks_at_a_tight_budget_is_caught(joint, cut):
    printed, run = joint(lambda body: cut if body["max_tokens"] == 4 else ideal(body))
    fits = {n: fraction(fit["every"]) for n, fit in run["summary"]["by_budget"].items()}
    assert fits == {"1": (4, 4), "4": (0, 6)}
    assert "6 of 6 answers break the format at max_tokens 4" in printed


@pytest.mark.parametrize(("city", "right"), [("paris.", 1), ("Lyon", 0)])
def test_an_answer_that_fits_may_be_wrong(joint, city, right):
    answer = Answer(content=json.dumps({"capital": city}))
    _, run = joint(lambda body: answer, "--arms", "both", limit=1)
    both = run["by_file"]["questions"]["arms"]["both"]
    assert (fraction(both["fit"]["every"]), fraction(both["right"])) == ((1, 1), (right, 1))


@pytest.mark.parametrize(
    ("text", "calls"),
    [('<tool_call>\n{"na', (3, 3)), ('{"', (3, 0)), ("The", (0, 0))],
)
def test_a_cut_call_counts_as_a_call_but_a_cut_answer_does_not(joint, text, calls):
    cut = Answer(content=text, finish_reason="length")
    _, run = joint(lambda body: cut, "--arms", "tools,both", "--max-tokens", 4, limit=1)
    assert tuple(arm["called"]["hits"] for arm in run["summary"]["arms"].values()) == calls


def test_a_server_that_refuses_both_is_measured_to_the_end(joint):
    printed, run = joint(ideal_except("both", lambda body: Answer(content="no", status=400)))
    assert len(run["trials"]) == 6
    assert run["summary"]["arms"]["both"]["beside_tools"] is None
    assert "first capital-france, both: HTTP 400: no" in printed


def test_each_prompt_is_cached_then_timed_once_and_arms_take_turns(joint, mock):
    joint(ideal, "--budgets", 3)
    sent = {}
    for body in mock.requests:
        sent.setdefault(case_of(body).digest, []).append((arm_of(body), body["max_tokens"]))
    first, second, third, *_ = sent.values()
    for requests, order in [
        (first, ["tools", "both", "format"]),
        (second, ["both", "format", "tools"]),
        (third, ["format", "tools", "both"]),
    ]:
        assert requests == [*((arm, n) for arm in order for n in (1, 512)), ("both", 3)]
    assert not any("tools" in body for body in mock.requests if arm_of(body) == "format")


def test_a_second_pass_follows_only_an_answer_and_costs_both_times(joint, mock):
    joint(ideal, "--arms", "two-pass", *ONE_REQUEST_EACH, limit=1)
    assert [*map(arm_of, mock.requests)] == ["tools", "format", "tools", "tools", "format"]

    arms = joint(ideal, limit=1)[1]["trials"][0]["arms"]
    assert arms["two-pass"]["seconds"] == arms["tools"]["seconds"] + arms["format"]["seconds"]
    assert arms["two-pass"]["right"]


def test_a_rewrite_continues_the_first_pass(joint, mock):
    joint(ideal, "--arms", "two-pass", "--second-pass", "rewrite", *ONE_REQUEST_EACH, limit=1)
    first, second = mock.requests[:2]
    assert (arm_of(second), second["tools"]) == ("rewrite", first["tools"])
    assert second["messages"][:-1] == [*first["messages"], {"role": "assistant", "content": PROSE}]


def test_times_are_paired_across_runs_by_case(joint):
    joint(ideal)
    ours, theirs = (JointRun.read(Path("run.json")).trials for _ in range(2))
    for scale, (one, two) in enumerate(zip(ours, theirs, strict=True), 1):
        one.arms["both"].seconds = scale
        two.arms["two-pass"].seconds = 4 * scale
        two.arms["two-pass"].first_pass_seconds = 3 * scale
    contest = Contest.of(ours, reversed(theirs))
    assert (contest.time.count, contest.time.value) == (4, pytest.approx(0.25))
    assert contest.time_to_last_pass.value == pytest.approx(1)


def test_a_ratio_has_an_interval_only_from_enough_cases():
    assert Ratio.of([0.5, 2]).interval is None
    ratio = Ratio.of([0.5, 2] * 50)
    assert ratio.value == pytest.approx(1)
    assert ratio.interval == pytest.approx((2**-0.196, 2**0.196), rel=0.03)


def test_a_peer_stands_beside_a_run_and_both_are_drawn_again(joint):
    joint(ideal_except("both", lambda body: Answer(content="<b>prose")), "--label", "stock")
    Path("run.json").rename("stock.json")
    live, _ = joint(ideal, "--against", "stock.json")
    assert "stock, before_results: the format suppresses calls" in live
    assert any(line.split()[:3] == ["all", "run", "stock"] for line in live.splitlines())

    def again(*flags):
        return CliRunner().invoke(app, ["bench", "joint", "--from", *flags]).stdout

    assert again("run.json", "--against", "stock.json") == live
    again("stock.json", "--against", "run.json", "--html", "run.html")
    page = Path("run.html").read_text()
    assert page.count('src="data:image/svg+xml') == 3
    assert "&lt;b&gt;prose" in page
