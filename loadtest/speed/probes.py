"""Reads the CPU time of Callseal's own processes from its metrics."""

import re

from loadtest.endpoint import Endpoint

CPU_COUNTER = "callseal_process_cpu_seconds_total"

_CPU_SERIES = re.compile(rf'^{CPU_COUNTER}\{{[^}}]*\brole="(\w+)"[^}}]*\}} ([\d.e+-]+)', re.M)


def cpu_seconds(endpoint: Endpoint) -> dict[str, float]:
    """By role, as of the end of the last reply. Empty if the server has no such counter."""
    totals: dict[str, float] = {}
    for role, value in _CPU_SERIES.findall(endpoint.metrics()):
        totals[role] = totals.get(role, 0.0) + float(value)
    return totals
