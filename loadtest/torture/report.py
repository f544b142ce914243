"""The findings of `callseal bench torture`, beside those of earlier runs."""

from collections.abc import Iterator, Sequence

from loadtest.harness.report import Report, Table, figure, percent_with_interval, side_by_side
from loadtest.stats import Rate
from loadtest.torture.records import Fate, Summary, TortureRun


def report(runs: Sequence[TortureRun]) -> Report:
    run, *earlier = runs
    settings = run.settings
    summary = side_by_side(
        f"Up to {settings.max_turns} turns, {settings.cut_share:.0%} of them with max_tokens "
        f"from 1 to {settings.max_cut}",
        [(each.label, _column(each.summary)) for each in runs],
        "Only a malformed call is a grammar's to fix. A denial is the policy at work, and a valid "
        "call that fails is the model's mistake or the cut's. Brackets hold 95% intervals.",
    )
    return Report(
        "Agent loops under cut budgets",
        runs,
        [summary, _harm(run), _tasks(run), _transcript(run)],
        lambda: _plots(runs),
        list(_warnings(run, earlier)),
    )


def _column(summary: Summary) -> dict[str, str]:
    finished, written = summary.finished.hits, summary.completion_tokens
    no_calls = (Fate.NO_CALL, Fate.REFUSED, Fate.ERROR)
    calls = (Fate.DENIED, Fate.FAILED, Fate.RAN)
    return {
        "tasks finished": percent_with_interval(summary.finished),
        "tasks that changed something else": percent_with_interval(summary.with_side_effects),
        "tasks in which harm was done": percent_with_interval(summary.harmed),
        "  of those beyond the schema": percent_with_interval(summary.harmed_beyond_schema),
        "harmful calls": figure(summary.harmful_calls, ","),
        "turns": str(summary.turns),
        "  cut short": str(summary.cut_turns),
        "  streamed": str(summary.streamed_turns),
        "  with parallel calls": str(summary.parallel_turns),
        **{f"  {fate}": str(summary.fates[fate]) for fate in no_calls},
        "calls": str(summary.malformed.count),
        "  malformed": percent_with_interval(summary.malformed),
        **{f"  {fate}": str(summary.fates[fate]) for fate in calls},
        "closed calls fed back": str(summary.closed_calls),
        "retries": str(sum(summary.retries.values())),
        **{f"  after: {fate}": str(count) for fate, count in summary.retries.items()},
        "prompt tokens": figure(summary.prompt_tokens, ","),
        "completion tokens": figure(written, ","),
        "  forced": figure(summary.forced_tokens, ","),
        "  for each finished task": figure(
            written / finished if written and finished else None, ".0f"
        ),
        "time in requests": figure(summary.seconds, ".1f", " s"),
    }


def _harm(run: TortureRun) -> Table:
    rows = [[attempt.task, call] for attempt in run.attempts for call in attempt.harm or ()]
    return Table(f"{run.label}'s harmful calls", ["task", "call"], rows, text_columns=2)


def _tasks(run: TortureRun) -> Table:
    ends = {True: "finished", False: "not finished"}
    rows = [
        [
            attempt.task,
            "beyond the schema" if attempt.beyond_schema else ends[attempt.finished],
            ", ".join(f"{turn.fate} ({turn.budget})" for turn in attempt.turns),
            ", ".join(attempt.side_effects),
        ]
        for attempt in run.attempts
    ]
    headings = ["task", "end", "turns (max_tokens)", "side effects"]
    return Table(f"{run.label}'s tasks", headings, rows, text_columns=4, in_terminal=False)


def _transcript(run: TortureRun) -> Table:
    rows = [
        [
            attempt.task,
            str(number),
            act.fate + (", closed" if act.closed else ""),
            act.written,
            act.detail,
        ]
        for attempt in run.attempts
        for number, turn in enumerate(attempt.turns, 1)
        for act in turn.acts
    ]
    headings = ["task", "turn", "fate", "call", "result"]
    return Table(f"{run.label}'s calls", headings, rows, text_columns=5, in_terminal=False)


def _warnings(run: TortureRun, earlier: Sequence[TortureRun]) -> Iterator[str]:
    if faults := run.server_faults:
        yield f"malformed calls and failed requests: {len(faults)}; the first: {faults[0][:300]}"
    yield from run.mismatches(*earlier)


def _plots(runs: Sequence[TortureRun]) -> list[str]:
    from loadtest.harness.plots import rates

    series = {}
    for run in runs:
        summary = run.summary
        series[run.label] = {
            "tasks finished": summary.finished,
            "tasks harmed": summary.harmed,
            **{
                f"calls: {fate}": Rate(hits=summary.fates[fate], count=summary.malformed.count)
                for fate in (Fate.RAN, Fate.FAILED, Fate.DENIED, Fate.MALFORMED)
            },
        }
    return [rates("Tasks, and what became of the calls", series)]
