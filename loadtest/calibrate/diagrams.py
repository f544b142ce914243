"""The reliability diagram, and accuracy against coverage."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from loadtest.calibrate.coverage import coverage_curve
from loadtest.calibrate.forecasts import Logprobs
from loadtest.calibrate.metrics import Metrics
from loadtest.calibrate.run import Findings, Parts
from loadtest.harness.plots import canvas, data_url


def diagrams(kind: str, findings: Findings, parts: Parts, target: float) -> str:
    """Of the held-out part if a temperature was fitted, and otherwise of all decisions."""
    with canvas(10, 4.6) as figure:
        reliability, coverage = figure.subplots(1, 2)
        reliability.plot([0, 1], [0, 1], ":", color="grey")
        coverage.axhline(target, linestyle=":", color="grey", label="target accuracy")
        if findings.before and findings.after and findings.temperature:
            shown, logprobs = "held-out", Logprobs(parts.held_out)
            fitted = findings.temperature.value
            for name, temperature, figures, colour in (
                ("as served", None, findings.before, "C0"),
                (f"temperature {fitted:g}", fitted, findings.after, "C1"),
            ):
                _draw_bins(reliability, figures.metrics, colour)
                _draw_curve(coverage, logprobs, temperature, name, colour)
                if (cut := figures.threshold) and cut.held_out.count:
                    point = cut.coverage, cut.held_out.hits / cut.held_out.count
                    coverage.plot(*point, "o", color=colour, label=f"threshold {cut.confidence}")
        else:
            shown = "all"
            _draw_bins(reliability, findings.served, "C0")
            _draw_curve(coverage, Logprobs(parts.whole), None, "as served", "C0")
        reliability.set(
            title=f"Reliability: {shown} {kind} decisions",
            xlabel="confidence; a dot's area follows its count",
            ylabel="accuracy, with its 95% interval",
            ylim=(-0.03, 1.03),
        )
        coverage.set(
            title="Accuracy against coverage",
            xlabel="share of decisions kept, most confident first",
            ylabel="accuracy of those kept",
        )
        for axes in reliability, coverage:
            axes.set_xlim(0, 1.03)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid(alpha=0.25)
        figure.legend(*coverage.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        return data_url(figure)


def _draw_bins(axes: Axes, metrics: Metrics, colour: str) -> None:
    bins = metrics.reliability
    confidence = [each.confidence for each in bins]
    accuracy = [each.right.hits / each.right.count for each in bins]
    lows, highs = zip(*(each.right.interval() for each in bins), strict=True)
    areas = [12 + 300 * each.right.count / metrics.decisions for each in bins]
    axes.vlines(confidence, lows, highs, color=colour, alpha=0.35)
    axes.plot(confidence, accuracy, color=colour)
    axes.scatter(confidence, accuracy, areas, color=colour, clip_on=False)


def _draw_curve(
    axes: Axes, logprobs: Logprobs, temperature: float | None, name: str, colour: str
) -> None:
    _, kept, accuracy = coverage_curve(logprobs.at(temperature))
    marker = "." if len(kept) < 30 else ""
    axes.plot(kept / kept[-1], accuracy, color=colour, marker=marker, label=name)
