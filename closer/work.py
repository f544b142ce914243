"""Counts the steps of one call, so that no search runs away. A step is about a microsecond.

The count is the thread's own, because frames and shapes are shared and never change.
"""

import math
import threading
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from closer.errors import WorkLimitError

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

_REASON = (
    "finding what fits here takes too many steps; "
    "drop uniqueItems, loosen lengths and counts, or tell the alternatives apart by a const key"
)


class _Meter(threading.local):
    left = math.inf


_METER = _Meter()


def limited(steps: int, call: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Make a call that may spend `steps`, or raise `WorkLimitError`. Such calls do not nest."""
    _METER.left = steps
    try:
        return call(*arguments)
    except RecursionError:  # A search within a search, for each level of a recursive schema.
        raise WorkLimitError("", "", _REASON) from None
    finally:
        _METER.left = math.inf


def spend(steps: int) -> None:
    """Whoever knows the place in the schema gives the error its pointer."""
    _METER.left = left = _METER.left - steps
    if left < 0:
        raise WorkLimitError("", "", _REASON)
