"""The findings of `callseal bench joint`, beside those of earlier runs."""

from collections.abc import Sequence

from loadtest.harness.report import (
    UNKNOWN,
    Report,
    Table,
    figure,
    percent_with_interval,
    points_with_interval,
    ratio_with_interval,
)
from loadtest.joint.figures import ArmFigures, Contest, Figures, Fit, Ratio
from loadtest.joint.findings import caveats, faults
from loadtest.joint.plan import Arm
from loadtest.joint.run import JointRun
from loadtest.stats import Paired

_Row = tuple[str, str, Figures]
"""A file, a run's label, and that run's figures for the file."""


def report(runs: Sequence[JointRun]) -> Report:
    run, *earlier = runs
    rows = [(f, r.label, Figures.of(trials, r.plan)) for r in runs for f, trials in r.groups]
    files = [file for file, _, _ in rows]
    rows.sort(key=lambda row: files.index(row[0]))
    return Report(
        "Tools together with a response format",
        runs,
        [_calls(rows), _answers(rows), _tight(rows), _contests(runs), _misses(run)],
        lambda: _plots(runs),
        [
            *(line for each in runs for line in (*faults(each), *caveats(each))),
            *run.mismatches(*earlier),
        ],
    )


def _calls(rows: Sequence[_Row]) -> Table:
    def cells(figures: Figures) -> list[str]:
        tools = figures.arms.get(Arm.TOOLS) or figures.arms.get(Arm.TWO_PASS)
        both = figures.arms.get(Arm.BOTH)
        shift = both.beside_tools if both else None
        return [
            *(percent_with_interval(arm.called) if arm else UNKNOWN for arm in (tools, both)),
            _points(shift),
            f"{shift.only_second} / {shift.only_first}" if shift else UNKNOWN,
        ]

    return Table(
        "Call rate",
        ["file", "run", "tools alone", "both", "difference, points", "calls lost / gained"],
        [[file, label, *cells(figures)] for file, label, figures in rows],
        "The difference is paired case by case. Brackets hold 95% intervals.",
        text_columns=2,
    )


def _answers(rows: Sequence[_Row]) -> Table:
    def cells(arm: ArmFigures, fit: Fit) -> list[str]:
        right = percent_with_interval(arm.right) if arm.right else UNKNOWN
        median = arm.seconds.median if arm.seconds else None
        return [*_fits(fit), right, figure(median, ".3f", " s")]

    return Table(
        "Text answers",
        ["file", "run", "arm", "fit the format", "after a tool result", "right", "median time"],
        [
            [file, label, name, *cells(arm, arm.fit)]
            for file, label, figures in rows
            for name, arm in figures.arms.items()
            if arm.fit
        ],
        "Fit is out of the replies without a call. Right is out of the cases with a known answer.",
        text_columns=3,
    )


def _tight(rows: Sequence[_Row]) -> Table:
    return Table(
        "Text answers with both, at tight budgets",
        ["file", "run", "max_tokens", "fit the format", "after a tool result"],
        [
            [file, label, str(budget), *_fits(fit)]
            for file, label, figures in rows
            for budget, fit in figures.by_budget.items()
        ],
        text_columns=2,
    )


def _contests(runs: Sequence[JointRun]) -> Table:
    rivals = [*((runs[0], other) for other in runs), *((other, other) for other in runs[1:])]
    rows = [
        [file, one.label, two.label, _points(c.right), *map(_ratio, (c.time, c.time_to_last_pass))]
        for one, two in rivals
        for file, trials in one.groups
        if (c := Contest.of(trials, two.trials))
    ]
    return Table(
        "One request with both, against two passes",
        ["file", "both on", "two passes on", "right, points", "time ratio", "to pass 2 alone"],
        rows,
        "Paired case by case. A ratio is a geometric mean over the cases that each side answered "
        "in text; below 1, one request is sooner.",
        text_columns=3,
    )


def _misses(run: JointRun) -> Table:
    rows = []
    for trial in run.trials:
        alone = trial.arms.get(Arm.TOOLS)
        for arm, turn in trial.arms.items():
            if arm is Arm.BOTH and alone and turn.called != alone.called:
                rows.append([trial.id, arm, f"with tools alone: {alone.written}", turn.written])
            elif arm is not Arm.TOOLS and (turn.fault or (trial.has_answer and not turn.right)):
                rows.append([trial.id, arm, turn.fault or "not the known answer", turn.written])
        for budget, turn in trial.by_budget.items():
            if turn.fault:
                rows.append([trial.id, f"both, at {budget}", turn.fault, turn.written])
    title = f"Changed decisions and missed answers of {run.label}"
    return Table(title, ["case", "arm", "why", "reply"], rows, text_columns=4, in_terminal=False)


def _fits(fit: Fit) -> list[str]:
    return [percent_with_interval(fit.every), percent_with_interval(fit.after_result)]


def _points(paired: Paired | None) -> str:
    return points_with_interval(paired) if paired and paired.count else UNKNOWN


def _ratio(ratio: Ratio | None) -> str:
    if not ratio:
        return UNKNOWN
    return f"{ratio_with_interval(ratio.value, ratio.interval)}, n={ratio.count}"


def _plots(runs: Sequence[JointRun]) -> list[str]:
    from loadtest.joint.plots import plots

    return plots(runs)
