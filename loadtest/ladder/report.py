"""The findings of `callseal bench ladder`, beside those of earlier runs."""

from collections.abc import Iterator, Mapping, Sequence

from loadtest.grading.outcome import Grade
from loadtest.harness.report import Report, Table, failures, figure, percent_with_interval
from loadtest.ladder.run import LadderRun, Rung
from loadtest.stats import share

_LEAST_CACHED = 0.5
_RATE_HEADINGS = "budget", "correct", "still correct", "right tool"


def report(runs: Sequence[LadderRun]) -> Report:
    return Report(
        "Tool calls down a ladder of token budgets",
        runs,
        [table(run) for table in (_grades, _rates, _by_file, _losses, _departures) for run in runs],
        lambda: _plots(runs),
        [*(line for run in runs for line in _caveats(run)), *runs[0].mismatches(*runs[1:])],
    )


def grades(title: str, rungs: Mapping[str, Rung], caption: str) -> Table:
    rows = [
        [
            budget,
            figure(rung.chosen_tokens.mean if rung.chosen_tokens else None, ".1f"),
            figure(rung.seconds.median if rung.seconds else None, ".3f", " s"),
            *(str(rung.grades[grade]) for grade in Grade),
            *(f"{rate.hits}/{rate.count}" for rate in (rung.same, rung.differing)),
        ]
        for budget, rung in rungs.items()
    ]
    return Table(
        title,
        ["budget", "tokens spent", "median time", *Grade, "same as ample", "differs"],
        rows,
        "Tokens spent is the mean number that the model chose. A harmful call is valid but wrong. "
        "Differs is out of the replies that delivered a call. " + caption,
    )


def _grades(run: LadderRun) -> Table:
    skipped = f" ({run.skipped} skipped, as no call is right)" if run.skipped else ""
    api = "" if run.api == "chat" else f", through /{run.api}"
    return grades(
        f"{run.label}: {len(run.climbs)} cases{skipped}, {run.settings}{api}",
        {run.name_of(budget): rung for budget, rung in run.summary.items()},
        f"Ample is max_tokens {run.settings.max_tokens}. Times follow an untimed request that "
        "caches the prompt.",
    )


def _departures(run: LadderRun) -> Table:
    rows = [
        [climb.ample.id, str(budget), outcome.written, climb.ample.written]
        for climb in run.climbs
        for budget, outcome in climb.by_budget.items()
        if outcome.departs_from(climb.ample) and not climb.ample.error
    ]
    title = f"Calls of {run.label} that differ from the ample budget's"
    headings = ["case", "budget", "reply", "at the ample budget"]
    return Table(title, headings, rows, text_columns=4, in_terminal=False)


def _rates(run: LadderRun) -> Table:
    return Table(
        f"{run.label}: rates",
        _RATE_HEADINGS,
        _rate_rows(run, run.summary),
        "Still correct is out of the cases that are correct at the ample budget. Brackets hold "
        "95% intervals.",
    )


def _by_file(run: LadderRun) -> Table:
    files = run.by_file
    rows = [[file, *row] for file, rungs in files.items() for row in _rate_rows(run, rungs)]
    headings = ["file", *_RATE_HEADINGS]
    return Table(f"{run.label}, by file", headings, rows if len(files) > 1 else [], text_columns=2)


def _rate_rows(run: LadderRun, rungs: Mapping[int, Rung]) -> list[list[str]]:
    return [
        [run.name_of(budget), *map(percent_with_interval, (r.correct, r.kept, r.right_tool))]
        for budget, r in rungs.items()
    ]


def _losses(run: LadderRun) -> Table:
    rows = []
    for climb in run.climbs:
        lost = [budget for budget in run.budgets if not climb.at(budget).correct]
        if climb.ample.correct and lost:
            outcome = climb.at(lost[-1])
            rows.append([outcome.id, str(lost[-1]), outcome.verdict, outcome.written])
    return Table(
        f"The largest budget at which {run.label} loses each correct case",
        ["case", "budget", "why", "reply"],
        rows,
        text_columns=4,
        in_terminal=False,
    )


def _caveats(run: LadderRun) -> Iterator[str]:
    ample = [climb.ample for climb in run.climbs]
    every = [*ample, *(o for climb in run.climbs for o in climb.by_budget.values())]
    yield from failures(run.label, ((outcome.id, outcome.error) for outcome in every))
    if refused := sum(outcome.refused for outcome in every):
        yield f"{run.label}: {refused} of the empty replies were refused as value_overridden"
    if cut := sum(outcome.finish_reason == "length" for outcome in ample):
        yield f"{run.label}: the ample budget cut {cut} of the replies; raise --max-tokens"
    cached = share((o.usage.cached_tokens, o.usage.prompt_tokens) for o in every)
    if cached is not None and cached < _LEAST_CACHED:
        yield f"{run.label}: only {cached:.0%} of prompt tokens were cached, so times hold prefill"


def _plots(runs: Sequence[LadderRun]) -> list[str]:
    from loadtest.ladder.plots import correct_against_time, grades_by_budget

    return [grades_by_budget(runs), correct_against_time(runs)]
