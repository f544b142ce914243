"""The findings of `callseal bench calls`, beside those of earlier runs."""

import json
from collections.abc import Iterator, Sequence

from loadtest.calls.run import CallsRun, Outcome, Summary
from loadtest.report import Report, Table, figure, rate_with_interval
from loadtest.stats import Spread


def report(run: CallsRun, earlier: Sequence[CallsRun]) -> Report:
    runs = [run, *earlier]
    columns = [_column(each.summary) for each in runs]
    summary = Table(
        f"tool_choice {run.settings.tool_choice}, max_tokens {run.settings.max_tokens}",
        ["", *(each.label for each in runs)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
        "Temperature 0, one request at a time, each after an untimed request that cached its "
        "prompt. Brackets hold 95% intervals. A dash is a figure that the server does not report.",
    )
    return Report(
        "Tool calls: validity, accuracy and time",
        runs,
        [summary, *(_ratios(run, other) for other in earlier), _misses(run)],
        lambda: _plots(runs),
        list(_warnings(run, earlier)),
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
    theirs = {outcome.id: outcome for outcome in other.outcomes if not outcome.failed}
    both = [(o, theirs[o.id]) for o in run.outcomes if not o.failed and o.id in theirs]
    alike = [(ours, peer) for ours, peer in both if _made(ours) == _made(peer)]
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


def _made(outcome: Outcome) -> list[tuple[str, object]]:
    return [(name, text if outcome.fault else json.loads(text)) for name, text in outcome.calls]


def _misses(run: CallsRun) -> Table:
    rows = [
        [o.id, o.fault or "not the expected call", " ".join(map("".join, o.calls)) or o.content]
        for o in run.outcomes
        if not o.correct
    ]
    title = f"Cases that {run.label} missed"
    return Table(title, ["case", "why", "reply"], rows, text_columns=3, in_terminal=False)


def _warnings(run: CallsRun, earlier: Sequence[CallsRun]) -> Iterator[str]:
    if failed := [outcome for outcome in run.outcomes if outcome.failed]:
        yield f"failed requests: {len(failed)}; the first, {failed[0].id}: {failed[0].fault}"
    for other in earlier:
        if other.settings != run.settings:
            yield f"{other.label} ran with other settings: {other.settings}"
        if {o.id for o in other.outcomes} != {o.id for o in run.outcomes}:
            yield f"{other.label} ran other cases; the ratios cover only those in both runs"


def _plots(runs: Sequence[CallsRun]) -> list[str]:
    from loadtest.plots import distributions

    times = {
        run.label: [o.seconds_per_call for o in run.outcomes if o.seconds_per_call] for run in runs
    }
    return [distributions("Time per call, after the prefill", "seconds", times)]
