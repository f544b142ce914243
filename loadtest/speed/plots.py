"""The pictures of a speed report."""

import math
from collections.abc import Mapping, Sequence

from loadtest.errors import printable
from loadtest.harness.plots import canvas, colours, data_url, distributions
from loadtest.speed.figures import FIGURES, Figure
from loadtest.speed.records import Measurement, SpeedRun
from loadtest.speed.settings import Scenario


def draw(kinds: Mapping[str, Scenario], runs: Sequence[SpeedRun]) -> list[str]:
    found = {name: {r.label: m for r in runs if (m := r.find(name))} for name in kinds}
    plots = [_overview(found, [run.label for run in runs])]
    for name, scenario in kinds.items():
        samples = {label: measurement.answered for label, measurement in found[name].items()}
        if scenario == Scenario.CALLS:
            times = {label: [s.seconds / s.calls for s in each] for label, each in samples.items()}
            plots.append(distributions(f"Time per call: {name}", "seconds", times))
        elif scenario in (Scenario.OVERLOAD, Scenario.LONG):
            pauses = {
                label: [max(sample.pauses, default=0.0) for sample in each]
                for label, each in samples.items()
            }
            plots.append(distributions(f"Longest pause in a stream: {name}", "seconds", pauses))
    return plots


def _overview(found: Mapping[str, Mapping[str, Measurement]], labels: Sequence[str]) -> str:
    """A panel for each measurement's leading figure, with a bar for each server."""
    colour_of = dict(zip(labels, colours(), strict=False))
    rows = math.ceil(len(found) / 2)
    with canvas(10, rows * (1 + 0.28 * len(labels))) as picture:
        for place, (name, by_label) in enumerate(found.items(), 1):
            leading = _leading_figure(next(iter(by_label.values())))
            values = {
                label: measurement.figures[leading.name]
                for label, measurement in by_label.items()
                if leading.name in measurement.figures
            }
            axes = picture.add_subplot(rows, 2, place)
            places = range(len(values))
            bars = axes.barh(places, list(values.values()), color=[colour_of[v] for v in values])
            axes.bar_label(bars, fmt=f"{{:.3g}} {leading.unit}", padding=3)
            axes.set_yticks(places, [printable(label) for label in values])
            better = "more" if leading.more_is_better else "less"
            axes.set(title=name, xlabel=f"{leading.name}; {better} is better", xticks=[])
            axes.margins(x=0.2)
            axes.invert_yaxis()
        return data_url(picture)


def _leading_figure(measurement: Measurement) -> Figure:
    figures = FIGURES[measurement.scenario]
    loaded = measurement.concurrency > 1
    return next((figure for figure in figures if loaded and figure.more_is_better), figures[0])
