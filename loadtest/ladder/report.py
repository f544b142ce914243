"""The findings of `callseal bench ladder`, beside those of earlier runs."""

from collections.abc import Iterator, Mapping, Sequence

from loadtest.ladder.run import Grade, LadderRun, Rung
from loadtest.report import Report, Table, figure, percent_with_interval
from loadtest.stats import share

_LEAST_CACHED = 0.5
_RATE_HEADINGS = "budget", "correct", "still correct", "right tool"


def report(runs: Sequence[LadderRun]) -> Report:
    return Report(
        "Tool calls down a ladder of token budgets",
        runs,
        [*map(_grades, runs), *map(_rates, runs), *map(_by_file, runs), _losses(runs[0])],
        lambda: _plots(runs),
        [*(line for run in runs for line in _caveats(run)), *_mismatches(runs)],
    )


def _grades(run: LadderRun) -> Table:
    rows = [
        [
            run.name_of(budget),
            *(str(rung.grades[grade]) for grade in Grade),
            figure(rung.chosen_tokens.mean if rung.chosen_tokens else None, ".1f"),
            figure(rung.seconds.median if rung.seconds else None, ".3f", " s"),
        ]
        for budget, rung in run.summary.items()
    ]
    skipped = f" ({run.skipped} skipped, as no call is right)" if run.skipped else ""
    api = "" if run.api == "chat" else f", through /{run.api}"
    return Table(
        f"{run.label}: {len(run.climbs)} cases{skipped}, {run.settings}{api}",
        ["budget", *Grade, "tokens", "median time"],
        rows,
        f"Ample is max_tokens {run.settings.max_tokens}. Tokens is the mean number that the model "
        "chose. Times follow an untimed request that caches the prompt.",
    )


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
    if failed := [outcome for outcome in every if outcome.error]:
        first = failed[0]
        yield f"{run.label} has failed requests: {len(failed)}, first {first.id}: {first.error}"
    if cut := sum(outcome.finish_reason == "length" for outcome in ample):
        yield f"{run.label}: the ample budget cut {cut} of the replies; raise --max-tokens"
    cached = share((o.usage.cached_tokens, o.usage.prompt_tokens) for o in every)
    if cached is not None and cached < _LEAST_CACHED:
        yield f"{run.label}: only {cached:.0%} of prompt tokens were cached, so times hold prefill"


def _mismatches(runs: Sequence[LadderRun]) -> Iterator[str]:
    run, *earlier = runs
    for other in earlier:
        if differences := run.settings.differences(other.settings):
            yield f"{other.label} ran with other settings than {run.label}: {differences}"
        if {c.ample.digest for c in other.climbs} != {c.ample.digest for c in run.climbs}:
            yield f"{other.label} ran other cases than {run.label}"


def _plots(runs: Sequence[LadderRun]) -> list[str]:
    from loadtest.ladder.plots import correct_against_time, grades_by_budget

    return [grades_by_budget(runs), correct_against_time(runs)]
