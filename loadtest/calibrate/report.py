"""The findings of `callseal bench calibrate`, beside those of earlier runs."""

import json
from collections.abc import Iterator, Sequence

from loadtest.calibrate.coverage import LEAST_KEPT
from loadtest.calibrate.decisions import Decision, same_value
from loadtest.calibrate.metrics import METRIC_NAMES, Estimate, Metrics
from loadtest.calibrate.run import CalibrateRun, Findings, HeldOut
from loadtest.harness.report import UNKNOWN, Report, Table, rate_with_interval
from serve.request import DecisionKind

_VERDICTS = {True: "passed", False: "FAILED", None: "not measured"}


def report(run: CalibrateRun, earlier: Sequence[CalibrateRun]) -> Report:
    gates = [[_VERDICTS[gate.passed], gate.text] for gate in run.gates]
    return Report(
        "Calibration of choice logprobs",
        [run, *earlier],
        [
            *(_figures(kind, run, earlier) for kind in run.findings),
            _temperatures(run),
            _thresholds(run),
            Table("Gates", ["verdict", "gate"], gates, text_columns=2),
        ],
        lambda: _plots(run),
        list(warnings(run)),
    )


def _figures(kind: DecisionKind, run: CalibrateRun, earlier: Sequence[CalibrateRun]) -> Table:
    rows = [
        [
            name if each is run else f"{each.label}: {name}",
            str(metrics.decisions),
            *(_estimate(metrics[metric]) for metric in METRIC_NAMES),
        ]
        for each in (run, *earlier)
        if kind in each.findings
        for name, metrics in _views(each.findings[kind])
    ]
    return Table(
        f"{kind.capitalize()} decisions",
        ["", "count", *METRIC_NAMES.values()],
        rows,
        "The most probable option is the forecast, and its posterior is the confidence. Brackets "
        f"hold 95% intervals. Calibration error is over {run.settings.bins} bins of equal width.",
    )


def _views(findings: Findings) -> Iterator[tuple[str, Metrics]]:
    yield "all, as served", findings.served
    if findings.before and findings.after:
        yield "held out, as served", findings.before.metrics
        yield "held out, fitted", findings.after.metrics


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return UNKNOWN
    if estimate.interval is None:
        return f"{estimate.value:.3f}"
    return "{:.3f} ({:.3f} to {:.3f})".format(estimate.value, *estimate.interval)


def _temperatures(run: CalibrateRun) -> Table:
    rows = [[kind, _estimate(f.temperature)] for kind, f in run.findings.items() if f.temperature]
    caption = (
        f"Fitted on {run.settings.fit_share:.0%} of the cases, drawn with seed "
        f"{run.settings.seed}. Above 1, the model's raw logprobs are too confident."
    )
    return Table("Temperatures", ["kind", "temperature"], rows, caption)


def _thresholds(run: CalibrateRun) -> Table:
    target = run.settings.target_accuracy
    return Table(
        f"Confidence thresholds for an accuracy of {100 * target:g}%",
        ["kind", "posteriors", "threshold", "fitting part", "held out", "coverage", "target"],
        [
            [kind, name, *_threshold_cells(figures, target)]
            for kind, findings in run.findings.items()
            for name, figures in (("as served", findings.before), ("fitted", findings.after))
            if figures
        ],
        "Act at or above the threshold, and escalate below it. It is the lowest that meets the "
        f"target on {LEAST_KEPT} or more decisions of the fitting part. Each part shows how many "
        "of the kept decisions are right. Coverage and the verdict are of the held-out part.",
        text_columns=2,
    )


def _threshold_cells(figures: HeldOut, target: float) -> list[str]:
    if (threshold := figures.threshold) is None:
        return ["none", UNKNOWN, UNKNOWN, UNKNOWN, f"not met by {LEAST_KEPT} or more decisions"]
    kept = threshold.held_out
    if not kept.count:
        verdict = "unchecked"
    elif kept.hits / kept.count < target:
        verdict = "missed"
    else:
        verdict = "met" if kept.interval()[0] >= target else "met, within the noise"
    rates = map(rate_with_interval, (threshold.fitting, kept))
    return [str(threshold.confidence), *rates, f"{threshold.coverage:.0%}", verdict]


def warnings(run: CalibrateRun) -> Iterator[str]:
    if run.failures:
        case, error = run.failures[0]
        yield f"failed cases: {len(run.failures)}; the first, {case}: {error}"
    for reason, count in run.left_out.items():
        yield f"left out, {count}: {reason}"
    for kind, parts in run.split().items():
        for warning in (*_about_decisions(parts.whole), *_about_fit(run.findings[kind])):
            yield f"{kind}: {warning}"


def _about_decisions(decisions: Sequence[Decision]) -> Iterator[str]:
    lost = [d for d in decisions if d.labelled is None]
    unscored = [d for d in lost if any(same_value(d.label, value) for value in d.unscored)]
    absent = [d for d in lost if not any(same_value(d.label, value) for value in d.unscored)]
    for group, fault in (unscored, "went unscored"), (absent, "are not among the options"):
        if group:
            yield (
                f"labels that {fault}: {len(group)}, such as "
                f"{json.dumps(group[0].label, ensure_ascii=False):.80} in {group[0].case}; "
                "they count as wrong, and are left out of the log loss and the fit"
            )
    if partial := sum(bool(d.unscored) for d in decisions):
        yield f"decisions whose posterior leaves out unscored options: {partial}"
    recorded = [d for d in decisions if d.chosen is not None]
    if strayed := sum(d.position(d.chosen) != d.top for d in recorded):
        yield (
            f"decisions in which the reply did not take the most probable option: {strayed}; "
            "the figures are of the most probable one"
        )


def _about_fit(findings: Findings) -> Iterator[str]:
    if findings.why_no_fit:
        yield f"no temperature was fitted: {findings.why_no_fit}"
    if findings.before and findings.after:
        before, after = findings.before.metrics.log_loss, findings.after.metrics.log_loss
        if before and after and after.value > before.value:
            yield "the fitted temperature did not lower the held-out log loss; it may not help"


def _plots(run: CalibrateRun) -> list[str]:
    from loadtest.calibrate.diagrams import diagrams

    target = run.settings.target_accuracy
    return [diagrams(k, run.findings[k], parts, target) for k, parts in run.split().items()]
