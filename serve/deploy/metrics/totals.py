"""Adds up what every process of a deployment counts."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import prometheus_client
from cachetools import TTLCache

from grammar_service.metrics import Metric
from serve.deploy.metrics.definitions import BUCKETS_S, SHARED, ModelMetrics
from serve.deploy.metrics.engine_totals import EngineTotals

SILENCE_S = 10  # After which a process is taken for dead, and its gauges no longer count.

Samples = list[tuple[Metric, float]]


class Totals:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = prometheus_client.CollectorRegistry()
        self._families: dict[str, Any] = {}
        self._series: dict[Metric, Any] = {}
        self._levels: TTLCache[str, Samples] = TTLCache(2**16, SILENCE_S, clock)
        self._declare(SHARED)
        self.engines = EngineTotals(SILENCE_S, clock)
        self._registry.register(self.engines)

    def add(self, samples: Samples, source: str = "") -> None:
        """A gauge's sample replaces what the same source last said."""
        self._levels[source] = [sample for sample in samples if sample[0].gauge]
        for metric, value in samples:
            if metric.model is not None and metric not in self._series:
                own = ModelMetrics(metric.model).all  # An adapter reports no gauge, and has none.
                self._declare(each for each in own if metric.gauge or not each.gauge)
            if metric not in self._series:  # From a later release, during an upgrade.
                continue
            if not metric.gauge:
                series = self._series[metric]
                (series.observe if metric.histogram else series.inc)(value)

    def render(self) -> bytes:
        levels: dict[Metric, float] = defaultdict(float)
        for samples in list(self._levels.values()):
            for metric, value in samples:
                levels[metric] += value
        for metric, series in self._series.items():
            if metric.gauge:
                series.set(levels[metric])
        return prometheus_client.generate_latest(self._registry)

    def _declare(self, metrics: Iterable[Metric]) -> None:
        """Each series starts at 0, or `rate` would miss its first step."""
        for metric in metrics:
            if metric.name not in self._families:
                self._families[metric.name] = self._family(metric)
            family = self._families[metric.name]
            self._series[metric] = family.labels(**metric.labels) if metric.labels else family

    def _family(self, metric: Metric) -> Any:
        described = (metric.name, metric.help, list(metric.labels))
        if metric.histogram:
            return prometheus_client.Histogram(
                *described, registry=self._registry, buckets=BUCKETS_S
            )
        kind = prometheus_client.Gauge if metric.gauge else prometheus_client.Counter
        return kind(*described, registry=self._registry)
