"""Adds up vLLM's own metrics over a deployment's replicas."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from cachetools import TTLCache
from prometheus_client import Metric

_REMEMBERED_S = 24 * 3600  # A replica that was only cut off must not be counted twice.

Series = tuple[str, tuple[tuple[str, str], ...]]


class Family(NamedTuple):
    name: str
    documentation: str
    kind: str


Snapshot = dict[Family, dict[Series, float]]


class Snapshots:
    """A replica's side. Counts are cumulative, so a report that is lost loses nothing."""

    def __init__(self, read: Callable[[], list[Metric]], model: str) -> None:
        self._read = read
        self._model = {"model_name": model}  # vLLM knows the model by its folder.
        self._families: list[Metric] | None = None
        self._packed = b""

    def __call__(self) -> bytes:
        if (families := self._read()) is not self._families:
            snapshot: Snapshot = {
                Family(family.name, family.documentation, family.type): {
                    (sample.name, tuple((sample.labels | self._model).items())): sample.value
                    for sample in family.samples
                    if not sample.name.endswith("_created")
                }
                for family in families
            }
            self._families, self._packed = families, pickle.dumps(snapshot)
        return self._packed


class EngineTotals:
    """A Prometheus collector. Counts outlive a replica, and gauges go `silence_s` after it."""

    def __init__(self, silence_s: float, clock: Callable[[], float]) -> None:
        self._counts: Snapshot = defaultdict(lambda: defaultdict(float))
        self._gauges: TTLCache[str, Snapshot] = TTLCache(2**16, silence_s, clock)
        self._last: TTLCache[str, tuple[bytes, Snapshot]] = TTLCache(1024, _REMEMBERED_S, clock)

    def add(self, packed: bytes, source: str) -> None:
        last_packed, snapshot = self._last.get(source, (b"", {}))
        if packed != last_packed:
            last, snapshot = snapshot, pickle.loads(packed)
            for family, values in snapshot.items():
                if family.kind != "gauge":
                    counts, before = self._counts[family], last.get(family, {})
                    for series, value in values.items():
                        counts[series] += value - before.get(series, 0)
        self._last[source] = packed, snapshot
        self._gauges[source] = {
            family: values for family, values in snapshot.items() if family.kind == "gauge"
        }

    def collect(self) -> Iterator[Metric]:
        for family, values in (self._counts | self._levels()).items():
            metric = Metric(*family)
            for (name, labels), value in values.items():
                metric.add_sample(name, dict(labels), value)
            yield metric

    def _levels(self) -> Snapshot:
        readings: dict[Family, dict[Series, list[float]]] = defaultdict(lambda: defaultdict(list))
        for snapshot in list(self._gauges.values()):
            for family, values in snapshot.items():
                for series, value in values.items():
                    readings[family][series].append(value)
        return {
            family: {series: _combiner(family)(values) for series, values in each.items()}
            for family, each in readings.items()
        }


def _combiner(gauge: Family) -> Callable[[Iterable[float]], float]:
    if gauge.name.endswith("_perc"):
        return fmean
    return max if gauge.name.endswith("_info") else sum
