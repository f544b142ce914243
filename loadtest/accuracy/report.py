"""The findings of `callseal bench accuracy`, beside those of earlier runs."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from loadtest.accuracy.run import AccuracyRun, Summary
from loadtest.grading.outcome import Outcome, pairs
from loadtest.harness.report import (
    UNKNOWN,
    Report,
    Table,
    figure,
    percent_with_interval,
    points_with_interval,
    side_by_side,
)
from loadtest.stats import F1, Paired, Spread, grouped, share


def report(measured: Sequence[AccuracyRun], earlier: Sequence[AccuracyRun]) -> Report:
    """Each measured run is paired with each earlier one; without those, with the first."""
    runs = [*measured, *earlier]
    rivals = list(
        itertools.product(measured, earlier) if earlier else itertools.product(runs[1:], runs[:1])
    )
    summary = side_by_side(
        str(runs[0].settings),
        [(run.label, _column(run)) for run in runs],
        "Brackets hold 95% intervals. Schema-valid is out of the replies that tried a call or "
        "failed; right tool and right arguments are out of the cases that expect a call.",
    )
    tables = [summary, _by_file(runs)]
    for run, other in rivals:
        tables += [_difference(run, other), *changes(run, other)]
    return Report(
        "Accuracy of tool calls",
        runs,
        [*tables, *map(_misses, measured)],
        lambda: plots(runs),
        [*caveats(runs), *(line for run, other in rivals for line in run.mismatches(other))],
    )


def changes(run: AccuracyRun, other: AccuracyRun) -> list[Table]:
    """The cases in which two runs differ: in the verdict, and in the calls."""
    both = list(pairs(run.outcomes, other.outcomes))
    flipped = sorted(
        (pair for pair in both if pair[0].correct != pair[1].correct), key=lambda p: p[0].correct
    )
    return [
        Table(
            f"Cases correct in only one of {run.label} and {other.label}",
            ["case", run.label, other.label],
            [[ours.id, _brief(ours), _brief(theirs)] for ours, theirs in flipped],
            text_columns=3,
        ),
        Table(
            f"Cases in which {run.label} and {other.label} made different calls",
            ["case", run.label, other.label],
            [[a.id, _full(a), _full(b)] for a, b in both if not a.has_calls_of(b)],
            text_columns=3,
            in_terminal=False,
        ),
    ]


def caveats(runs: Sequence[AccuracyRun]) -> Iterator[str]:
    for run in runs:
        if run.shortfall and not run.stopped_early:
            yield f"{run.label} {run.shortfall}"
        if cut := run.summary.cut:
            yield f"{run.label}: max_tokens {run.settings.max_tokens} cut {cut} of the replies"


def plots(runs: Sequence[AccuracyRun]) -> list[str]:
    from loadtest.harness.plots import distributions, rates

    answered = {run.label: [o for o in run.outcomes if not o.error] for run in runs}
    seconds = {label: [o.seconds for o in each] for label, each in answered.items()}
    pauses = {k: [max(o.pauses, default=0) for o in each] for k, each in answered.items()}
    return [
        rates("Rates, with 95% intervals", {run.label: run.summary.rates for run in runs}),
        distributions("Time per reply", "seconds", seconds),
        distributions("Longest pause in each stream", "seconds", pauses),
    ]


def _column(run: AccuracyRun) -> dict[str, str]:
    summary = run.summary
    tokens, per_call = summary.completion_tokens, summary.seconds_per_call
    return {
        "cases": str(len(run.outcomes)),
        "  skipped, as no call is right": str(run.skipped),
        "  failed": str(summary.failed),
        **{name: percent_with_interval(rate) for name, rate in summary.rates.items()},
        "call-or-not F1": _f1(summary.call_or_not),
        "overridden": percent_with_interval(summary.overridden),
        "  refused with 422": percent_with_interval(summary.refused),
        "time per call, mean": figure(per_call.mean if per_call else None, ".3f", " s"),
        "time per reply, median / p95": _times(summary.seconds),
        "first output, median / p95": _times(summary.first_output),
        "pause, median / p95": _times(summary.pauses),
        "  longest": figure(summary.longest_pause, ".3f", " s"),
        "completion tokens, mean": figure(tokens.mean if tokens else None, ".1f"),
    }


def _f1(score: F1) -> str:
    low, high = score.interval()
    return UNKNOWN if score.value is None else f"{score.value:.3f} ({low:.2f} to {high:.2f})"


def _times(spread: Spread | None) -> str:
    return f"{spread.median:.3f} / {spread.p95:.3f} s" if spread else UNKNOWN


def _by_file(runs: Sequence[AccuracyRun]) -> Table:
    def cells(summary: Summary) -> Iterator[str]:
        return map(percent_with_interval, (summary.valid, summary.correct, summary.right_tool))

    summaries = {run.label: run.by_file for run in runs}
    files = dict.fromkeys(file for each in summaries.values() for file in each)
    rows = [
        [file, label, *cells(each[file])]
        for file in files
        for label, each in summaries.items()
        if file in each and len(files) > 1
    ]
    headings = ["file", "run", "schema-valid", "correct", "right tool"]
    return Table("By file", headings, rows, text_columns=2)


def _difference(run: AccuracyRun, other: AccuracyRun) -> Table:
    both = list(pairs(run.outcomes, other.outcomes))
    groups = list(grouped(both, lambda pair: pair[0].file).items())
    rows = []
    for name, group in [("all", both), *groups] if len(groups) > 1 else groups:
        paired = Paired.of((ours.correct, theirs.correct) for ours, theirs in group)
        counts = paired.count, paired.both, paired.only_first, paired.only_second
        alike = sum(ours.has_calls_of(theirs) for ours, theirs in group)
        ratio = share((a.seconds, b.seconds) for a, b in group if not (a.error or b.error))
        time = figure(ratio, ".2f", "×")
        rows.append([name, *map(str, counts), points_with_interval(paired), str(alike), time])
    only = (f"only {each.label}" for each in (run, other))
    return Table(
        f"Correct cases: {run.label} less {other.label}",
        ["file", "cases", "both", *only, "difference, points", "same calls", "time"],
        rows,
        "Paired case by case. Brackets hold the 95% interval of the difference. Time is "
        "the first run's total over the second's.",
    )


def _misses(run: AccuracyRun) -> Table:
    rows = [[o.id, o.verdict, o.written] for o in run.outcomes if not o.correct]
    title = f"Cases that {run.label} missed"
    return Table(title, ["case", "why", "reply"], rows, text_columns=3, in_terminal=False)


def _full(outcome: Outcome) -> str:
    return f"{outcome.verdict}: {outcome.written}"


def _brief(outcome: Outcome) -> str:
    return textwrap.shorten(_full(outcome), 200, placeholder="…")
