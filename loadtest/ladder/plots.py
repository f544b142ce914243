"""The ladder's plots."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from loadtest.errors import printable
from loadtest.grading.outcome import Grade
from loadtest.harness.plots import canvas, colours, data_url
from loadtest.ladder.run import LadderRun

_KEY = {
    Grade.CORRECT: ("correct call", "#0072B2"),
    Grade.INCOMPLETE: ("calls missing", "#9AD0F0"),
    Grade.EMPTY: ("empty or error", "#D9DCE0"),
    Grade.LEAKED: ("leaked as prose", "#F0B33C"),
    Grade.BROKEN: ("broken arguments", "#8A6FB0"),
    Grade.HARMFUL: ("valid but wrong: harmful", "#C4451C"),
}
_PANELS_IN_A_ROW = 2
_LABEL_ROOM = 0.03  # Of the plot's width, which is twice its height.


def grades_by_budget(runs: Sequence[LadderRun]) -> str:
    with canvas(8, _height(runs)) as figure:
        _draw_ladders(figure, runs)
        return data_url(figure)


def write_picture(runs: Sequence[LadderRun], path: Path) -> None:
    """On its own white ground, so that it reads on a dark page too. Equal runs give equal bytes."""
    with canvas(8, _height(runs)) as figure, matplotlib.rc_context({"svg.hashsalt": "ladder"}):
        _draw_ladders(figure, runs)
        figure.savefig(path, format="svg", facecolor="white", metadata={"Date": None})


def correct_against_time(runs: Sequence[LadderRun]) -> str:
    with canvas(8, 3.8) as figure:
        axes = figure.subplots()
        means = [r.seconds.mean for run in runs for r in run.summary.values() if r.seconds]
        longest = max(means, default=0) or 1
        lines = [_draw_times(axes, r, c, longest) for r, c in zip(runs, colours(), strict=False)]
        axes.set(
            title="Correct calls against wall time; each point is a budget",
            xlabel="mean seconds per reply, with the prompt cached",
            ylabel="correct",
            xlim=(0, None),
            ylim=(-0.03, 1.08),
        )
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.grid(alpha=0.25)
        labels = [printable(run.label) for run in runs]
        figure.legend(lines, labels, loc="outside lower center", ncols=3)
        return data_url(figure)


def _height(runs: Sequence[LadderRun]) -> float:
    return 0.7 + 2.6 * math.ceil(len(runs) / _PANELS_IN_A_ROW)


def _draw_ladders(figure: Figure, runs: Sequence[LadderRun]) -> None:
    columns = min(len(runs), _PANELS_IN_A_ROW)
    for place, run in enumerate(runs):
        axes = figure.add_subplot(math.ceil(len(runs) / columns), columns, place + 1)
        _draw_grades(axes, run)
        if place % columns == 0:
            axes.set_ylabel("share of replies")
    key = [Patch(color=colour, label=name) for name, colour in _KEY.values()]
    figure.legend(
        handles=key, loc="outside lower center", ncols=3, handlelength=1, columnspacing=1.2
    )


def _draw_grades(axes: Axes, run: LadderRun) -> None:
    rungs = run.summary
    names = [run.name_of(budget) for budget in rungs]
    floor = [0.0] * len(rungs)
    for grade, (_, colour) in _KEY.items():
        shares = [rung.grades[grade] / (len(run.climbs) or 1) for rung in rungs.values()]
        bars = axes.bar(names, shares, 0.86, floor, color=colour)
        if grade is Grade.CORRECT:
            numbers = [f"{100 * share:.0f}" if share >= 0.08 else "" for share in shares]
            axes.bar_label(bars, numbers, label_type="center", color="white", weight="bold")
        floor = [below + share for below, share in zip(floor, shares, strict=True)]
    axes.set(title=printable(run.label), xlabel="max_tokens", ylim=(0, 1))
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    axes.tick_params(axis="x", length=0, labelsize=9)
    axes.margins(x=0.01)


def _draw_times(axes: Axes, run: LadderRun, colour: str, longest: float) -> Line2D:
    points = {
        run.name_of(budget): (rung.seconds.mean, rung.correct.value or 0.0)
        for budget, rung in run.summary.items()
        if rung.seconds
    }
    # Budgets that land on one spot are named by the smallest of them.
    named: list[tuple[float, float]] = []
    for name, (x, y) in points.items():
        if all(math.dist((x / longest, y / 2), other) > _LABEL_ROOM for other in named):
            named.append((x / longest, y / 2))
            axes.annotate(name, (x, y), (-3, 5), textcoords="offset points", ha="right", c=colour)
    seconds, correct = ([point[axis] for point in points.values()] for axis in (0, 1))
    return axes.plot(seconds, correct, "-o", color=colour, linewidth=2)[0]
