"""Adds up the counts of every process in one actor, which outlives any replica."""

import asyncio
import time
from typing import Any

import prometheus_client
import ray

from grammar_service.metrics import ALL, Metric

_FLUSH_INTERVAL_S = 0.05


def _cpu(role: str) -> Metric:
    text = "CPU time of Callseal's own processes, as of their last reply. Engines are left out."
    return Metric("callseal_process_cpu_seconds", text, ("role", role))


INGRESS_CPU, REPLICA_CPU = _cpu("ingress"), _cpu("replica")


class Totals:
    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = prometheus_client.CollectorRegistry()
        self._series: dict[Metric, Any] = {}
        families: dict[str, Any] = {}
        for metric in (*ALL, INGRESS_CPU, REPLICA_CPU):
            names, values = zip(metric.label) if metric.label else ((), ())
            if metric.name not in families:
                kind = (
                    prometheus_client.Histogram if metric.histogram else prometheus_client.Counter
                )
                families[metric.name] = kind(
                    metric.name, metric.help, names, registry=self._registry
                )
            family = families[metric.name]
            self._series[metric] = family.labels(*values) if values else family

    def add(self, samples: list[tuple[Metric, float]]) -> None:
        for metric, value in samples:
            series = self._series[metric]
            (series.observe if metric.histogram else series.inc)(value)

    def render(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)


class FleetMeter:
    """Sends a lone sample at once, and a flood of them in batches."""

    def __init__(self) -> None:
        options = {"lifetime": "detached", "max_restarts": -1, "num_cpus": 0}
        actor: Any = ray.remote(Totals)
        self._totals = actor.options(
            name="callseal-metrics", get_if_exists=True, **options
        ).remote()
        self._pending: list[tuple[Metric, float]] = []
        self._resting = False
        self._cpu_counted = 0.0

    def __call__(self, metric: Metric, value: float) -> None:
        self._pending.append((metric, value))
        if not self._resting:
            self._flush()

    def count_cpu(self, metric: Metric) -> None:
        counted, self._cpu_counted = self._cpu_counted, time.process_time()
        self(metric, self._cpu_counted - counted)

    async def scrape(self) -> bytes:
        text: bytes = await self._totals.render.remote()
        return text

    def _flush(self) -> None:
        samples, self._pending = self._pending, []
        self._resting = bool(samples)
        if samples:
            self._totals.add.remote(samples)
            asyncio.get_running_loop().call_later(_FLUSH_INTERVAL_S, self._flush)
