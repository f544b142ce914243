"""Finishes a document, and says what that took."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from closer import work
from closer.cursor.bounds import bounded
from closer.cursor.frames import INNERMOST, Frame, Path, Slot, shortest
from closer.cursor.objects import Key, Object
from closer.cursor.scans import unroll
from closer.cursor.search import completions, plainly_at_least
from closer.cursor.unique import identity
from closer.errors import WorkLimitError, pointer_to
from closer.limits import MAX_CLOSING_STEPS, MAX_REPLAY_STEPS, MAX_SMALLEST_BYTES
from closer.rules import Node

_NULL = b"null"
_STAND_INS = 8
_BYTE_STEPS = 4


class Repair(NamedTuple):
    """A value that was `cut` short, or `filled` in without having been begun."""

    pointer: str
    kind: Literal["cut", "filled"]


@dataclass(frozen=True)
class Closed:
    """A whole valid document, and the `suffix` that was appended to make it so."""

    text: str
    suffix: bytes
    _frame: Frame = field(repr=False, compare=False)
    defaults: tuple[range, ...] = field(default=(), compare=False)
    """The stretches of `suffix` that are a schema's default."""
    _repairs: list[tuple[Repair, ...]] = field(default_factory=list, repr=False, compare=False)

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """In writing order, so a container comes after its members and the root comes last."""
        if not self._repairs:  # Python 3.11 has one lock for all instances of a cached property.
            self._repairs.append(repairs_of(self._frame, self.suffix))
        return self._repairs[0]


def repairs_of(frame: Frame, suffix: bytes) -> tuple[Repair, ...]:
    steps = MAX_CLOSING_STEPS + MAX_REPLAY_STEPS * len(suffix)
    return bounded(frame, steps, tuple[Repair, ...], _repairs(frame, suffix))


def completion(frame: Frame, defaults: bool, used: list[range]) -> bytes:
    """The shortest completion, with a better value in place of some that are not yet begun.

    With `defaults`, that is the value's default where it is valid, and `used` is told where each
    one went. A `null` that rests on `nullable` gives way to any other value. Both are a courtesy:
    if the steps run out, the rest is written without them.
    """
    written = bytearray()
    plan, at = shortest(frame), 0
    if not (defaults and _has_defaults(frame)) and _NULL not in plan:
        return plan
    allowance = MAX_SMALLEST_BYTES
    opened: dict[Node, Path] = {}
    with suppress(WorkLimitError):
        while at < len(plan):
            slot = _begun_by(frame, plan[at])
            better = [(text, True) for text in _defaults(slot)] if slot and defaults else []
            if slot and plan.startswith(_NULL, at) and _shuns_null(slot, opened):
                better += [(text, False) for text in _other_than_null(slot)]
            for text, is_default in better:
                fed = frame.feed(text) if len(text) <= allowance else None
                after = fed and fed.settle()
                if slot is None or after is None:
                    continue
                allowance -= len(text) + len(plan) // 64  # Planning again is not free either.
                onward = shortest(after)
                # An item that leaves as much to write as before would be added again and again.
                if len(onward) >= len(plan) - at and not _under_named_key(slot):
                    continue
                if is_default:
                    used.append(range(len(written), len(written) + len(text)))
                elif text[0] in b"{[":  # Its members may need better values too.
                    opened.update((node, slot.path) for node, _ in slot.options)
                    text, after = text[:1], _step(frame, text[0])
                    onward = shortest(after)
                written += text
                frame, plan, at = after, onward, 0
                break
            else:
                work.report(_BYTE_STEPS)
                frame = _step(frame, plan[at])
                written.append(plan[at])
                at += 1
    return bytes(written) + plan[at:]


def _has_defaults(frame: Frame) -> bool:
    slot = frame.outer or frame.due()
    return slot is not None and slot.syntax.has_defaults


def _shuns_null(slot: Slot, opened: dict[Node, Path]) -> bool:
    """Not within a container that stands in for the same node's `null`: a recursion must end."""
    nodes = [node for node, _ in slot.options]
    around = (opened[node] for node in nodes if node in opened)
    recurs = any(slot.path[: len(path)] == path for path in around)
    return not recurs and any(node.shuns_null for node in nodes)


def _other_than_null(slot: Slot) -> list[bytes]:
    """A few of the smallest values, since uniqueItems may have used some up."""
    texts: list[bytes] = []
    for rule in slot.rules:
        if scan := slot.syntax.scans.get(rule):
            texts += islice(scan.endings(), _STAND_INS)
        else:
            texts.append(slot.syntax.smallest[rule].text)
    return sorted((text for text in texts if text != _NULL), key=len)


def _under_named_key(slot: Slot) -> bool:
    owner = slot.owner
    return isinstance(owner, Object) and any(
        slot.path[-1] in rule.named for rule, _ in owner.threads
    )


def _defaults(slot: Slot) -> Iterator[bytes]:
    separators = (slot.syntax.comma.decode(), slot.syntax.colon.decode())
    for node, _ in slot.options:
        for default in node.defaults:
            if default is not None or not node.shuns_null:
                yield json.dumps(default, ensure_ascii=False, separators=separators).encode()


def _repairs(frame: Frame, suffix: bytes) -> Iterator[Repair]:
    """Replay the suffix. Once one begun value is cut, so is each that holds it."""
    begun = frame.depth()
    path = _innermost_path(frame)
    cut = begun > 0 and _ambiguous(frame, begun)
    for byte in [*suffix, None]:
        work.report(_BYTE_STEPS)
        # A number has ended if the next byte is not its own.
        if byte is None or byte not in b"0123456789.+-eE":
            frame = frame.settle() or frame
        if frame.depth() < begun:
            if cut:
                yield Repair(pointer_to(*path[: begun - 1]), "cut")
            begun -= 1
            cut = cut or (begun > 0 and _ambiguous(frame, begun))
        if byte is not None:
            slot = _begun_by(frame, byte) if frame.depth() == begun else None
            if slot and _ambiguous_slot(frame, slot):
                yield Repair(pointer_to(*slot.path), "filled")
            frame = _step(frame, byte)


def _innermost_path(frame: Frame) -> tuple[str | int, ...]:
    core = frame.inside(INNERMOST)
    if isinstance(core, Slot):
        return core.path
    return core.outer.path if core.outer else ()


def _ambiguous(frame: Frame, depth: int) -> bool:
    """Could the value at `depth` become more than one value?"""
    if plainly_at_least(2, frame, depth):
        return True
    endings, key = completions(frame, depth), frame.inside(INNERMOST)
    if not isinstance(key, Key):
        return len(list(islice(endings, 2))) > 1
    # A begun key can become any of several, and the same members then come in another order.
    members = (identity(b"{" + unroll(key.text) + ending) for ending in endings)
    first = next(members)
    return any(other != first for other in members)


def _ambiguous_slot(frame: Frame, slot: Slot) -> bool:
    # Just after `[` the frame is still the array's, and no earlier item can narrow the slot.
    at_slot = isinstance(frame.inside(INNERMOST), Slot)
    return _ambiguous(
        frame if at_slot else Slot(slot.syntax, None, slot.path, slot.options), len(slot.path) + 1
    )


def _begun_by(frame: Frame, byte: int) -> Slot | None:
    return None if byte == ord("]") else frame.due()


def _step(frame: Frame, byte: int) -> Frame:
    after = frame.step(byte)
    assert after is not None, "a completion is made of legal bytes"
    return after
