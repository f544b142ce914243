"""What a server says about itself, outside its chat route."""

import re

import httpx

from loadtest.endpoint import Endpoint, Target

CPU_COUNTER = "callseal_process_cpu_seconds_total"

_CPU_SERIES = re.compile(rf'^{CPU_COUNTER}\{{[^}}]*\brole="(\w+)"[^}}]*\}} ([\d.e+-]+)', re.M)


class Probes:
    def __init__(self, target: Target, endpoint: Endpoint) -> None:
        key = (target.api_key or "").strip()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._url = endpoint.url

    def is_callseal(self) -> bool:
        return bool(re.search(r'"owned_by":\s*"callseal"', self._get(f"{self._url}/models")))

    def cpu_seconds(self) -> dict[str, float]:
        """By role. Empty if the server has no such counter."""
        totals: dict[str, float] = {}
        metrics = self._get(f"{self._url.removesuffix('/v1')}/metrics")
        for role, value in _CPU_SERIES.findall(metrics):
            totals[role] = totals.get(role, 0.0) + float(value)
        return totals

    def _get(self, url: str) -> str:
        try:
            response = httpx.get(url, headers=self._headers, timeout=30)
        except httpx.HTTPError:
            return ""
        return response.text if response.is_success else ""
