"""Counts the steps of one call, so that no search runs away. A step is about a microsecond.

The count is the thread's own, because frames and shapes are shared and never change.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

from closer.errors import WorkLimitError

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

OBSERVER: ContextVar[Callable[[int], None] | None] = ContextVar("observer", default=None)
"""It is told the steps of compiles and cursors as they go, and may raise to stop them."""

_REPORT_STEPS = 1000
_CALL_STEPS = 4
_REASON = (
    "finding what fits here takes too many steps; "
    "drop uniqueItems, loosen lengths and counts, or tell the alternatives apart by a const key"
)


class _Meter(threading.local):
    left = math.inf
    """Until the next report."""
    allowed = 0
    """What the call could still spend at the last report."""


_METER = _Meter()


def limited(steps: int, call: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Make a call that may spend `steps`, or raise `WorkLimitError`. Such calls do not nest."""
    meter = _METER
    meter.left, meter.allowed = _REPORT_STEPS, steps
    try:
        result = call(*arguments)
    except RecursionError:  # A search within a search, for each level of a recursive schema.
        raise WorkLimitError("", "", _REASON) from None
    finally:
        left, meter.left = meter.left, math.inf
    if observer := OBSERVER.get():
        observer(_CALL_STEPS + min(meter.allowed, _REPORT_STEPS) - int(left))
    return result


def spend(steps: int) -> None:
    """Whoever knows the place in the schema gives the error its pointer."""
    _METER.left = left = _METER.left - steps
    if left < 0:
        spent = min(_METER.allowed, _REPORT_STEPS) - int(left)
        _METER.allowed = allowed = _METER.allowed - spent
        _METER.left = min(allowed, _REPORT_STEPS)
        report(spent)
        if allowed < 0:
            raise WorkLimitError("", "", _REASON)


def report(steps: int = 0) -> None:
    """For work that has a limit of its own. With no steps, it only lets the observer stop it."""
    if observer := OBSERVER.get():
        observer(steps)


@contextmanager
def suspended() -> Iterator[None]:
    """For an observer that lets other calls run on its thread."""
    left, allowed, _METER.left = _METER.left, _METER.allowed, math.inf
    try:
        yield
    finally:
        _METER.left, _METER.allowed = left, allowed
