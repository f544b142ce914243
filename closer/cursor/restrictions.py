"""Finds the restricted values: those of which a schema asks more than a type and keys."""

from closer.cursor.arrays import Array
from closer.cursor.frames import INNERMOST, Frame, Path, Scalar, Slot
from closer.cursor.objects import Key, Object
from closer.cursor.unique import UniqueArray, UniqueItem


def restricted_path(frame: Frame) -> Path | None:
    """Of the value that the next byte belongs to. Between members, that is their container."""
    core = frame.inside(INNERMOST)
    owner = core.owner if isinstance(core, Key) else core
    slot = core.outer if isinstance(core, Scalar) else core.due()
    if slot and _in_scalar(frame, slot):
        return slot.path
    if isinstance(owner, Array | Object):
        restricted = owner.syntax.restricted
        if any(rule in restricted for rule, _ in owner.threads):
            return owner.outer.path
    return None


def _in_scalar(frame: Frame, slot: Slot) -> bool:
    syntax, unique = slot.syntax, isinstance(frame, UniqueArray | UniqueItem)
    return any(
        rule in syntax.scans and (unique or rule in syntax.restricted) for rule in slot.rules
    )
