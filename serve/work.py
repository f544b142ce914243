"""Counts what each request asks of the replica's CPU, and keeps it from delaying the others.

Steps are the closer's, of about a microsecond. Compiles run on threads, in lanes by how long they
take. All else runs on the event loop, where a request that has had its share waits for a turn.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from closer import work as steps_of
from serve import fibers
from serve.errors import ApiError

_Result = TypeVar("_Result")

TOKEN_STEPS = 5000
"""What each token of the model's adds to a reply's limit, so that length alone never passes it."""
TURN_STEPS = 2000
_LANE_SECONDS = (0.05, 0.5, math.inf)
PATIENCE_S = 5.0
"""How long in all an expensive request waits for others of its kind. It bounds their backlog."""
_EXPENSIVE_SHARE = 1 / 16
_REMEDIES = {
    "schemas": "send fewer tools, or simpler patterns, grammars and alternatives",
    "reply": "ask for fewer choices or records, or require fewer items and alternatives",
}
_CURRENT: "ContextVar[Work | None]" = ContextVar("work", default=None)


class SlowError(Exception):
    """The work has outstayed the place where it runs. What it has compiled so far is cached."""


class Turns:
    """What the requests of one replica take turns at."""

    def __init__(self) -> None:
        self._event_loop = asyncio.Lock()
        self._in_line = 0
        # One thread each, since more would only fight the event loop for the interpreter.
        self.lanes = [(ThreadPoolExecutor(1, "compile"), seconds) for seconds in _LANE_SECONDS]
        self.long_prompts = ThreadPoolExecutor(1, "long-prompt")

    async def take(self) -> bool:
        """One caller goes on in each pass of the event loop. True if another was ahead of it."""
        ahead, self._in_line = self._in_line, self._in_line + 1
        try:
            async with self._event_loop:
                await asyncio.sleep(0)
        finally:
            self._in_line -= 1
        return ahead > 0

    def in_slowest_lane(self, chore: Callable[[], None]) -> None:
        self.lanes[-1][0].submit(chore)


class Work:
    """One request's. Its schemas may take `limit` steps, and then its reply as many."""

    def __init__(self, turns: Turns, limit: int) -> None:
        self._turns = turns
        self._limit = self._allowed = limit
        self._stage = "schemas"
        self.spent = 0
        self._since_turn = 0
        self._choices = asyncio.Lock()
        self._leaves_at = math.inf
        self._patience = PATIENCE_S
        self._stopped = False
        self.used: set[Any] = set()
        """The schemas on which it has had a cursor."""

    def count_from_here(self) -> None:
        """For the rest of this task, and the tasks and threads that it starts."""
        _CURRENT.set(self)
        steps_of.OBSERVER.set(self._charge)

    def stop(self) -> None:
        """Whatever is counted ends at its next step, on any thread."""
        self._stopped = True

    def begin_reply(self) -> None:
        self._stage, self.spent, self._since_turn = "reply", 0, 0
        self._patience = PATIENCE_S

    def without_compiling(self, call: Callable[[], _Result]) -> _Result:
        """Raises `SlowError` as soon as the call needs more than the caches hold."""
        return self._within(-math.inf, call)

    async def compile(self, call: Callable[[], _Result]) -> _Result:
        """A call that outstays a lane starts again in the next, behind others of its kind."""
        context = copy_context()
        context.run(self.count_from_here)
        for is_expensive, (lane, seconds) in enumerate(self._turns.lanes):
            queued, began = lane.submit(context.run, self._within, seconds, call), time.monotonic()
            result = asyncio.wrap_future(queued)
            try:
                if is_expensive:
                    await asyncio.wait([result], timeout=max(self._patience, 0.01))
                    if queued.cancel():
                        raise _overloaded()
                    self._patience -= time.monotonic() - began
                with suppress(SlowError):
                    return await result
            finally:
                result.cancel()
        raise AssertionError("the last lane has no limit")

    def _within(self, seconds: float, call: Callable[[], _Result]) -> _Result:
        self._leaves_at, before = time.thread_time() + seconds, self.spent
        try:
            return call()
        except SlowError:
            self.spent = before
            raise
        finally:
            self._leaves_at = math.inf

    def _count(self, steps: int) -> None:
        self.spent += steps
        if self._stopped:
            raise asyncio.CancelledError
        if self.spent > self._allowed:
            raise ApiError(
                f"the request's {self._stage} would take more work than the limit of "
                f"{self._limit:,} steps; {_REMEDIES[self._stage]}",
                code="too_much_work",
            )

    def _charge(self, steps: int) -> None:
        self._count(steps)
        if self._leaves_at < math.inf and time.thread_time() > self._leaves_at:
            raise SlowError
        self._since_turn += steps
        if self._since_turn > TURN_STEPS and fibers.can_wait():
            with steps_of.suspended():
                fibers.wait(self._take_turn())
            self._count(0)
            if self._patience < 0:
                raise _overloaded()

    async def _take_turn(self) -> None:
        """One choice at a time, so that requests alternate."""
        async with self._choices:
            began, is_contested = time.monotonic(), await self._turns.take()
            self._since_turn = 0
            # What an ordinary reply spends, its tokens have earned.
            if is_contested and self._allowed - self.spent < (1 - _EXPENSIVE_SHARE) * self._limit:
                self._patience -= time.monotonic() - began


def _overloaded() -> ApiError:
    message = "the request takes much work, and the replica is busy with others that do"
    return ApiError(f"{message}; try again shortly", code="overloaded", status=429)


def charge(steps: int) -> None:
    """For work outside the closer. It may raise, and may let other requests run meanwhile."""
    steps_of.report(steps)


def count_cached(steps: int) -> None:
    """What a schema took to compile counts each time, so a verdict does not rest on a cache."""
    if (work := _CURRENT.get()) and work._stage == "schemas":
        work._count(steps)


def check_wanted() -> None:
    """Raises if the client has left."""
    if work := _CURRENT.get():
        work._count(0)


def spent() -> int:
    return work.spent if (work := _CURRENT.get()) else 0


def note_use(schema: object) -> None:
    if work := _CURRENT.get():
        work.used.add(schema)


def earn(tokens: int = 1) -> None:
    if work := _CURRENT.get():
        work._allowed += TOKEN_STEPS * tokens
        work._since_turn = max(0, work._since_turn - TURN_STEPS // 8)
