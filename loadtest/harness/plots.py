"""Plots, each returned as a data URL that a page can embed."""

import base64
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter

from loadtest.errors import printable
from loadtest.stats import Rate, Spread

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_STYLE = {
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # A dollar sign in a label is only that.
}


@contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    """A figure of this many inches, in the style of every report."""
    with matplotlib.style.context(_STYLE):
        yield Figure(figsize=(width, height))


def colours() -> Iterator[str]:
    return itertools.cycle(_COLOURS)


def distributions(title: str, unit: str, series: Mapping[str, Sequence[float]]) -> str:
    """For each series, the share of its values at or below each value."""
    with matplotlib.style.context(_STYLE):
        figure = Figure(figsize=(8, 3.4))
        axes = figure.subplots()
        lines = {name: axes.ecdf(values, linewidth=2) for name, values in series.items() if values}
        axes.set(title=title, xlabel=unit, ylabel="share of requests", xlim=(0, None))
        axes.grid(alpha=0.25)
        axes.legend(lines.values(), map(printable, lines), loc="lower right")
        return data_url(figure)


def rates(title: str, series: Mapping[str, Mapping[str, Rate]]) -> str:
    """A row for each named rate, with each series' value and 95% interval."""
    rows = list(dict.fromkeys(n for each in series.values() for n in each if each[n].count))
    with canvas(8, 1.3 + len(rows) * (0.16 * len(series) + 0.2)) as figure:
        axes = figure.subplots()
        key = []
        for place, (colour, each) in enumerate(zip(colours(), series.values(), strict=False)):
            offset = 0.7 * ((place + 0.5) / len(series) - 0.5)
            for name, rate in each.items():
                if rate.value is not None:
                    y = rows.index(name) + offset
                    axes.plot(rate.interval(), [y, y], color=colour, linewidth=2, alpha=0.5)
                    axes.plot(rate.value, y, "o", color=colour)
            key.append(Line2D([], [], color=colour, marker="o"))
        axes.set(title=title, xlim=(-0.02, 1.02), ylim=(max(1, len(rows)) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [printable(name) for name in rows])
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.grid(axis="x", alpha=0.25)
        figure.legend(key, map(printable, series), loc="outside lower center", ncols=3)
        return data_url(figure)


def before_and_after(
    title: str, names: tuple[str, str], groups: Mapping[str, Mapping[str, tuple[Spread, Spread]]]
) -> str:
    """A row for each series in each group: two medians in seconds, and their ratio."""
    series = list(dict.fromkeys(name for group in groups.values() for name in group))
    colours = dict(zip(series, itertools.cycle(_COLOURS)))
    with matplotlib.style.context(_STYLE):
        figure = Figure(figsize=(10, 1.5 + len(groups) * (0.22 * len(series) + 0.16)))
        axes = figure.subplots()
        for row, group in enumerate(groups.values()):
            for name, (before, after) in group.items():
                offset = (series.index(name) + 0.5) / len(series) - 0.5
                _draw_pair(axes, row + 0.8 * offset, before, after, colours[name])
            axes.axhspan(row - 0.5, row + 0.5, color="black", alpha=0.04 * (row % 2), linewidth=0)
        axes.set(xscale="log", xlabel="milliseconds, log scale", ylim=(len(groups) - 0.5, -0.5))
        axes.set_title(title)
        axes.set_yticks(range(len(groups)), groups)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="x", alpha=0.25)
        key = [
            *((Line2D([], [], color=colours[n], linewidth=3), printable(n)) for n in series),
            (Line2D([], [], color="grey", marker="o", mfc="white", ls=""), f"{names[0]} median"),
            (Line2D([], [], color="grey", marker="o", ls=""), f"{names[1]} median"),
            (Line2D([], [], color="grey", marker="|", ls=":"), f"{names[1]} p95"),
        ]
        figure.legend(*zip(*key, strict=True), loc="outside lower center", ncols=min(6, len(key)))
        return data_url(figure)


def _draw_pair(axes: Axes, y: float, before: Spread, after: Spread, colour: str) -> None:
    start, end, tail = (1000 * seconds for seconds in (before.median, after.median, after.p95))
    axes.plot([end, tail], [y, y], ":|", color=colour, markevery=[1])
    axes.plot([start, end], [y, y], "-o", color=colour, linewidth=2.5, markevery=[1])
    axes.plot(start, y, "o", color=colour, markerfacecolor="white", markersize=8, zorder=1.9)
    place = max(start, tail), y
    ratio = f"{end / start:.2f}×"
    axes.annotate(ratio, place, (8, 0), textcoords="offset points", va="center", color=colour)


def data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
