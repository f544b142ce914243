"""Lets plain functions deep inside a coroutine wait, as SQLAlchemy's asyncio layer does.

A cursor is asked from dozens of places, and only finds out midway that a question is a hard one.
"""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from greenlet import getcurrent, greenlet

_Result = TypeVar("_Result")


class _Fiber(greenlet):  # type: ignore[misc]
    owes_cancellation = False


async def in_fiber(call: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
    """Awaits the call on a stack of its own, from which `wait` can leave and come back."""
    return await _relay(call())


@types.coroutine
def _relay(coroutine: Coroutine[Any, Any, _Result]) -> Generator[Any, None, _Result]:
    fiber = _Fiber(_drive)
    fiber.gr_context = getcurrent().gr_context
    awaited = fiber.switch(coroutine, True)
    while not fiber.dead:
        thrown = None
        try:
            yield awaited
        except BaseException as error:
            thrown = error
        awaited = fiber.switch(thrown)
    return cast(_Result, awaited)


def can_wait() -> bool:
    return isinstance(getcurrent(), _Fiber)


def wait(coroutine: Coroutine[Any, Any, None]) -> None:
    """Its caller may be amid a change of state, so a cancellation is kept for the next `await`."""
    try:
        _drive(coroutine, False)
    except asyncio.CancelledError:
        cast(_Fiber, getcurrent()).owes_cancellation = True


def _drive(coroutine: Coroutine[Any, Any, _Result], outermost: bool) -> _Result:
    fiber, thrown = cast(_Fiber, getcurrent()), None
    assert fiber.parent is not None
    while True:
        try:
            awaited = coroutine.send(None) if thrown is None else coroutine.throw(thrown)
        except StopIteration as stop:
            return cast(_Result, stop.value)
        if outermost and fiber.owes_cancellation:
            fiber.owes_cancellation = False
            # A timeout takes its cancellation back once its block has ended.
            if (task := asyncio.current_task()) and task.cancelling():
                task.uncancel()
                task.cancel()
        thrown = fiber.parent.switch(awaited)
