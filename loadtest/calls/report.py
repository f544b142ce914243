"""The findings of `callseal bench calls`, beside those of earlier runs."""

from collections.abc import Sequence

from loadtest.calls.run import CallsRun, Summary
from loadtest.harness.report import (
    Report,
    Table,
    failures,
    figure,
    rate_with_interval,
    side_by_side,
)
from loadtest.stats import Spread


def report(runs: Sequence[CallsRun]) -> Report:
    run, *earlier = runs
    summary = side_by_side(
        f"tool_choice {run.settings.tool_choice}, max_tokens {run.settings.max_tokens}",
        [(each.label, _column(each.summary)) for each in runs],
        "Temperature 0, one request at a time, each after an untimed request that cached its "
        "prompt. Brackets hold 95% intervals. A dash is a figure that the server does not report.",
    )
    return Report(
        "Tool calls: validity, accuracy and time",
        runs,
        [summary, *(_ratios(run, other) for other in earlier), _misses(run)],
        lambda: _plots(runs),
        [*failures(run.label, ((o.id, o.error) for o in run.outcomes)), *run.mismatches(*earlier)],
    )


def _column(summary: Summary) -> dict[str, str]:
    time, tokens = summary.seconds_per_call, summary.completion_tokens
    return {
        "valid": rate_with_interval(summary.valid),
        "correct": rate_with_interval(summary.correct),
        "completion tokens, mean": figure(tokens.mean if tokens else None, ".1f"),
        "  share not forced": figure(summary.share_not_forced, ".1%"),
        "  share sampled": figure(summary.share_sampled, ".1%"),
        "share of the prompt cached": figure(summary.share_of_prompt_cached, ".1%"),
        "time per call, median": figure(time.median if time else None, ".3f", " s"),
        "  mean": figure(time.mean if time else None, ".3f", " s"),
        "  p95": figure(time.p95 if time else None, ".3f", " s"),
    }


def _ratios(run: CallsRun, other: CallsRun) -> Table:
    theirs = {outcome.id: outcome for outcome in other.outcomes if not outcome.error}
    both = [(o, theirs[o.id]) for o in run.outcomes if not o.error and o.id in theirs]
    alike = [(a, b) for a, b in both if not (a.departs_from(b) or b.departs_from(a))]
    rows = []
    for name, pairs in (("answered by both", both), ("with the same calls", alike)):
        ours = Spread.of(outcome.seconds_per_call for outcome, _ in pairs)
        peer = Spread.of(outcome.seconds_per_call for _, outcome in pairs)
        if ours and peer:
            ratios = (ours.median / peer.median, ours.mean / peer.mean, ours.p95 / peer.p95)
            rows.append([name, str(len(pairs)), *(f"{ratio:.2f}×" for ratio in ratios)])
    return Table(
        f"Time per call: {run.label} over {other.label}",
        ["cases", "count", "median", "mean", "p95"],
        rows,
        "Below 1 is faster. The second row leaves out cases in which the servers wrote different "
        "calls, and so did different work.",
    )


def _misses(run: CallsRun) -> Table:
    missed = (outcome for outcome in run.outcomes if not outcome.correct)
    rows = [[o.id, o.fault or "not the expected call", o.written] for o in missed]
    title = f"Cases that {run.label} missed"
    return Table(title, ["case", "why", "reply"], rows, text_columns=3, in_terminal=False)


def _plots(runs: Sequence[CallsRun]) -> list[str]:
    from loadtest.harness.plots import distributions

    times = {
        run.label: [o.seconds_per_call for o in run.outcomes if o.seconds_per_call] for run in runs
    }
    return [distributions("Time per call, after the prefill", "seconds", times)]
