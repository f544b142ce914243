"""Lets everyone in a process who wants the same thing wait for one piece of work."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class Flights(Generic[Result]):
    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[Result]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._tasks

    async def join(self, key: str, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """The work goes on if a waiter leaves: others may want it, now or later."""
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))
            self._tasks[key].add_done_callback(mark_seen)
        return await asyncio.shield(self._tasks[key])


def mark_seen(task: asyncio.Task[Any]) -> None:
    """Keeps asyncio from logging the failure of a task that nobody waits for any more."""
    if not task.cancelled():
        task.exception()
