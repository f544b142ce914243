"""Reads the CPU time of Callseal's own processes from its metrics."""

import re
import time

from loadtest.client.endpoint import Endpoint
from loadtest.errors import BenchError

CPU_COUNTER = "callseal_process_cpu_seconds_total"

_METRICS_DELAY_S = 0.15
_CPU_SERIES = re.compile(rf'^{CPU_COUNTER}\{{[^}}]*\brole="(\w+)"[^}}]*\}} ([\d.e+-]+)', re.M)


def cpu_seconds(endpoint: Endpoint) -> dict[str, float]:
    """By role, as of the end of the last reply. Empty if the server has no such counter."""
    totals: dict[str, float] = {}
    for role, value in _CPU_SERIES.findall(endpoint.metrics()):
        totals[role] = totals.get(role, 0.0) + float(value)
    return totals


def settled_cpu_seconds(endpoint: Endpoint) -> dict[str, float]:
    time.sleep(_METRICS_DELAY_S)  # Counts reach /metrics in batches.
    if totals := cpu_seconds(endpoint):
        return totals
    raise BenchError(f"/metrics stopped giving {CPU_COUNTER}")


def cpu_rise(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    rise = {role: seconds - before.get(role, 0.0) for role, seconds in after.items()}
    if min(rise.values()) < 0 or not any(rise.values()):
        raise BenchError(f"{CPU_COUNTER} did not rise; did the server restart?")
    return rise
