"""Lets everyone in a process who wants the same thing wait for one piece of work."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

GRACE_S = 2.0
"""How long work goes on with nobody waiting. Most is done by then, and may be wanted later."""


@dataclass
class _Flight(Generic[Result]):
    task: asyncio.Task[Result]
    waiters: int = 0
    ending: asyncio.TimerHandle | None = None


class Flights(Generic[Result]):
    def __init__(self) -> None:
        self._flights: dict[str, _Flight[Result]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._flights

    async def join(self, key: str, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        if (flight := self._flights.get(key)) is None:
            flight = self._flights[key] = _Flight(asyncio.create_task(work()))
            flight.task.add_done_callback(lambda _: self._end(key, flight))
            flight.task.add_done_callback(mark_seen)
        if flight.ending:
            flight.ending.cancel()
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if not (flight.waiters or flight.task.done()):
                flight.ending = flight.task.get_loop().call_later(GRACE_S, self._end, key, flight)

    def _end(self, key: str, flight: _Flight[Result]) -> None:
        flight.task.cancel()
        if self._flights.get(key) is flight:
            del self._flights[key]


def mark_seen(task: asyncio.Task[Any]) -> None:
    """Keeps asyncio from logging the failure of a task that nobody waits for any more."""
    if not task.cancelled():
        task.exception()
