"""Bounds the work of one call on a position, and names the schema that goes past the bound."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from closer import work
from closer.cursor.frames import INNERMOST, Frame, Slot
from closer.errors import WorkLimitError

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


def bounded(
    frame: Frame, steps: int, call: Callable[[*_Arguments], _Result], *arguments: *_Arguments
) -> _Result:
    """Make a call that starts at `frame` and may spend `steps`."""
    try:
        return work.limited(steps, call, *arguments)
    except WorkLimitError as error:
        raise error.at(schema_pointer(frame)) from None


def schema_pointer(frame: Frame) -> str:
    """Where the schema of the innermost value is."""
    core = frame.inside(INNERMOST)
    slot = core if isinstance(core, Slot) else core.outer
    return slot.options[0][0].pointer if slot else ""
