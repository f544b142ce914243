"""Plots, each returned as a data URL that a page can embed."""

import base64
import io
from collections.abc import Mapping, Sequence

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from loadtest.errors import printable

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


def distributions(title: str, unit: str, series: Mapping[str, Sequence[float]]) -> str:
    """For each series, the share of its values at or below each value."""
    with matplotlib.style.context(_STYLE):
        figure = Figure(figsize=(8, 3.4))
        axes = figure.subplots()
        lines = {name: axes.ecdf(values, linewidth=2) for name, values in series.items() if values}
        axes.set(title=title, xlabel=unit, ylabel="share of requests", xlim=(0, None))
        axes.grid(alpha=0.25)
        axes.legend(lines.values(), map(printable, lines), loc="lower right")
        return _data_url(figure)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
