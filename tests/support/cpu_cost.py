"""CPU time per streamed call, by process."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import aiohttp
import psutil

from tests.support.chat import DELETE, WEATHER, user

CALL = '{"name": "get_weather", "arguments": {"city": "San Francisco, CA", "unit": "celsius"}}'
BODY = {
    "messages": user(f"What is the weather? ⟦<tool_call>\n{CALL}\n</tool_call>⟧"),
    "tools": [WEATHER, DELETE],
    "tool_choice": "required",
    "stream": True,
    "on_truncation": "close",  # So that the arguments are streamed as they come.
}
_ROLES = {
    "ProxyActor": "proxy",
    "HAProxy": "proxy",
    "bin/haproxy": "proxy",
    ":Ingress": "ingress",
    ":Replica": "replica",
}


class Cost(NamedTuple):
    per_second: float
    chunks: float
    milliseconds: dict

    @property
    def total(self):
        return sum(self.milliseconds.values())

    def __str__(self):
        roles = ", ".join(f"{role} {ms:.1f}" for role, ms in sorted(self.milliseconds.items()))
        return f"{self.total:.1f} ms ({roles}), {self.chunks:.1f} chunks, {self.per_second:.0f}/s"


def cpu_by_role(processes):
    seconds = Counter()
    for process in processes:
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            role = next((role for mark, role in _ROLES.items() if mark in title), "rest of Ray")
            seconds[role] += sum(process.cpu_times()[:2])
    return seconds


async def measure(stack, path, body, requests, concurrency):
    """Every process of the server counts, idle loops too."""
    numbers, chunks, data = iter(range(requests)), 0, json.dumps(body)

    async def client(session):
        nonlocal chunks
        for _ in numbers:
            async with session.post(stack.url + path, data=data) as response:
                text = await response.text()
                assert response.status == 200 and '"error"' not in text, text
                chunks += text.count("data: ")

    processes = stack.processes()
    before, started = cpu_by_role(processes), time.monotonic()
    headers = {"content-type": "application/json"}
    async with aiohttp.ClientSession(headers=headers) as session:
        await asyncio.gather(*(client(session) for _ in range(concurrency)))
    taken, used = time.monotonic() - started, cpu_by_role(processes) - before
    each = {role: 1000 * seconds / requests for role, seconds in used.items()}
    return Cost(requests / taken, chunks / requests, each)
