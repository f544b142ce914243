"""Limits on the figures, and whether a run keeps to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from loadtest.calibrate.metrics import METRIC_NAMES, Metric
from loadtest.calibrate.run import CalibrateRun, Verdict
from serve.request import DecisionKind


@dataclass(frozen=True)
class Gates:
    limits: Mapping[Metric, float]
    """The least accuracy, and the most of each other figure."""
    on: Literal["served", "fitted"] = "served"

    def judge(self, run: CalibrateRun, wanted: Sequence[DecisionKind]) -> Iterator[Verdict]:
        for kind in wanted or run.findings:
            for metric, limit in self.limits.items():
                name = f"{METRIC_NAMES[metric]} of {kind} decisions"
                try:
                    value = self._figure(run, kind, metric)
                except _Unmeasured as why:
                    yield Verdict(passed=None, text=f"{name} could not be measured: {why}")
                    continue
                passed = value >= limit if metric == "accuracy" else value <= limit
                bound = "at least" if metric == "accuracy" else "at most"
                yield Verdict(
                    passed=passed, text=f"{name} is {value:.5g}, and must be {bound} {limit:g}"
                )

    def _figure(self, run: CalibrateRun, kind: DecisionKind, metric: Metric) -> float:
        if run.stopped_early or run.failures:
            raise _Unmeasured("not every case was answered")
        if (findings := run.findings.get(kind)) is None:
            raise _Unmeasured("there are none")
        metrics = findings.served
        if self.on == "fitted":
            if findings.after is None:
                raise _Unmeasured("no temperature was fitted")
            metrics = findings.after.metrics
        estimate = metrics[metric]
        if estimate is None or (metric == "log_loss" and metrics.without_log_loss):
            raise _Unmeasured("some labels have no logprob")
        return estimate.value


class _Unmeasured(Exception):
    """The message says why."""
