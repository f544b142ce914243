"""The frames that every document has: a place for a value, a scalar, a separator, the end.

A frame is an immutable position in a document. It holds one *thread* for each rule that the
innermost value may still fit, and points outwards at the slot that value stands in. When the
value ends, the slot keeps the enclosing threads that asked for one of the surviving rules. So
alternatives never multiply across levels, and nothing backtracks.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import Any, Literal

from closer import work
from closer.cursor.scans import Scan
from closer.cursor.syntax import Syntax
from closer.limits import MAX_DEPTH
from closer.rules import ArrayRule, Node, ObjectRule, Rule
from closer.strings.spelling import QUOTE

Place = Literal["gap", "value", "after"]
Path = tuple[str | int, ...]
# For each rule that a value may still fit, the shortest bytes that finish it so.
Finishes = dict[Rule | None, bytes]

INNERMOST = MAX_DEPTH + 2  # Deeper than any value.
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
_PIECES = re.compile(rb"[ !#-\[\]-~]+|.", re.DOTALL).findall
_NUMERIC = b"-0123456789"
_BRACKETS: dict[type, int] = {ObjectRule: OPEN_OBJECT, ArrayRule: OPEN_ARRAY}


def keep_shorter(finishes: Finishes, rule: Rule | None, text: bytes) -> None:
    if rule not in finishes or len(text) < len(finishes[rule]):
        finishes[rule] = text


class Frame(ABC):
    __slots__ = ()
    outer: "Slot | None"  # Where the innermost unfinished value stands.
    place: Place

    @abstractmethod
    def step(self, byte: int) -> "Frame | None": ...

    @abstractmethod
    def mask(self) -> int:
        """A bit for each byte that `step` takes."""

    @abstractmethod
    def finishes(self) -> Finishes:
        """How the innermost unfinished value can end."""

    @abstractmethod
    def moves(self, last_key: str | None) -> Iterable[Iterable[bytes]]:
        """Ways forward by one scalar, key or bracket, in streams that grow longer.

        Together they reach every value. Keys come in one fixed order, starting after `last_key`.
        """

    def feed(self, data: bytes) -> "Frame | None":
        frame = self
        for piece in _PIECES(data):
            after = frame.run(piece) if len(piece) > 1 else frame.step(piece[0])
            if after is None:
                return None
            frame = after
        return frame

    def run(self, plain: bytes) -> "Frame | None":
        """Step over printable ASCII that holds no quote or backslash. Strings do it at once."""
        frame = self
        for byte in plain:
            after = frame.step(byte)
            if after is None:
                return None
            frame = after
        return frame

    def depth(self) -> int:
        """How many values have been begun and not ended."""
        return 0 if self.outer is None else len(self.outer.path) + 1

    def open_ended(self) -> bool:
        return False

    def quoted(self) -> bool:
        """Is this inside a string or a key?"""
        return False

    def settle(self) -> "Frame | None":
        """This frame or, inside a scalar, the one after it if it may end here."""
        return self

    def due(self) -> "Slot | None":
        """The slot in which the next byte may begin a value."""
        return None

    def inside(self, depth: int) -> "Frame":
        """The frame without any wrapper that belongs to a value shallower than `depth`."""
        return self

    def variety(self) -> int:
        """A quick lower bound on the number of values that the innermost one may become."""
        return 1

    def endless(self) -> bool:
        """Is it inside an item of a unique array that can go on in plenty of ways?"""
        return False

    def roomy(self, taken: int) -> int:
        """Some of the bytes after which more than `taken` values remain."""
        return 0


class Container(Frame):
    """An object or an array, between its members."""

    __slots__ = ()
    outer: "Slot"

    def as_smallest(self, rules: Iterable[Rule]) -> Finishes:
        """The finishes before any member. Searching for them would follow a recursion forever."""
        return {rule: self.outer.syntax.smallest[rule].text[1:] for rule in rules}

    @abstractmethod
    def after(self, key: Any, threads: Sequence[Any]) -> Frame:
        """The frame after one more member, with the threads that took it."""

    @abstractmethod
    def rest(self, key: Any, thread: Any) -> bytes | None:
        """The shortest bytes that finish the container after one more member."""


class Slot(Frame):
    """A value is due. Each option is a node, and the owner's thread that goes on if it fits."""

    __slots__ = ("options", "outer", "owner", "path", "room", "rules", "syntax")
    place: Place = "gap"

    def __init__(
        self,
        syntax: Syntax,
        owner: Container | None,
        path: Path,
        options: Sequence[tuple[Node, Any]],
    ) -> None:
        self.syntax = syntax
        self.owner = owner
        self.outer = owner.outer if owner else None
        self.path = path
        self.options = options
        self.room = room = MAX_DEPTH - len(path)
        self.rules = syntax.fitting(options[0][0], room)
        if len(options) > 1:
            offered = (rule for node, _ in options for rule in syntax.fitting(node, room))
            self.rules = tuple(dict.fromkeys(offered))
            work.spend(sum(2 + len(node.rules) // 4 for node, _ in options))

    def step(self, byte: int) -> Frame | None:
        syntax = self.syntax
        if byte in syntax.blanks:
            return self
        if len(self.rules) > 1:
            work.spend(2 * len(self.rules))
        if byte in syntax.containers:
            rules = [rule for rule in self.rules if _BRACKETS.get(type(rule)) == byte]
            return syntax.containers[byte](self, rules) if rules else None
        scans = syntax.scans
        threads = [(rule, scans[rule]) for rule in self.rules if rule in scans]
        return Scalar(self, threads, byte).step(byte)

    def mask(self) -> int:
        mask, scans = self.syntax.blank_mask, self.syntax.scans
        for rule in self.rules:
            mask |= scans[rule].mask() if rule in scans else 1 << _BRACKETS[type(rule)]
        return mask

    def filled(self, rules: Sequence[Rule]) -> Frame:
        """The frame after a value that fits `rules`."""
        if self.owner is None:
            return End(self, rules)
        return self.owner.after(self.path[-1], self.takers(rules))

    def takers(self, rules: Sequence[Rule]) -> list[Any]:
        if len(self.options) == 1:
            return [self.options[0][1]]
        work.spend(len(self.options))
        fitted = set(rules)
        threads = (thread for node, thread in self.options if not fitted.isdisjoint(node.rules))
        return list(dict.fromkeys(threads))

    def finishes(self) -> Finishes:
        return self.carry({rule: self.syntax.smallest[rule].text for rule in self.rules})

    def carry(self, inner: Finishes) -> Finishes:
        """From the ways to finish this slot's value, the ways to finish its owner."""
        if self.owner is None:
            return {None: min(inner.values(), key=len)}
        finishes: Finishes = {}
        for node, thread in self.options:
            work.spend(2 + len(node.rules) // 8)
            texts = [inner[rule] for rule in self.syntax.fitting(node, self.room) if rule in inner]
            if texts and (rest := self.owner.rest(self.path[-1], thread)) is not None:
                keep_shorter(finishes, thread[0], min(texts, key=len) + rest)
        return finishes

    def moves(self, last_key: str | None) -> Iterator[Iterable[bytes]]:
        scans = self.syntax.scans
        for rule in self.rules:
            yield scans[rule].endings() if rule in scans else [bytes([_BRACKETS[type(rule)]])]

    def depth(self) -> int:
        return len(self.path)

    def open_ended(self) -> bool:
        scans = self.syntax.scans
        return any(scans[rule].open_ended() for rule in self.rules if rule in scans)

    def due(self) -> "Slot":
        return self

    def variety(self) -> int:
        return max(self.syntax.variety(node, self.room) for node, _ in self.options)


class Scalar(Frame):
    """Inside a string, number or literal. A number ends only at the byte after it."""

    __slots__ = ("first", "outer", "threads")
    place: Place = "value"
    outer: Slot

    def __init__(self, outer: Slot, threads: Sequence[tuple[Rule, Scan]], first: int) -> None:
        self.outer = outer
        self.threads = threads
        self.first = first

    def step(self, byte: int) -> Frame | None:
        if len(self.threads) > 1:
            work.spend(3 * len(self.threads))
        threads = []
        for rule, scan in self.threads:
            moved = scan.step(byte)
            if moved is not None:
                threads.append((rule, moved))
        if not threads:
            after = self.settle() if self.first in _NUMERIC else None
            return after and after.step(byte)
        # Quotes and literals end in the same place for every thread.
        if self.first not in _NUMERIC and threads[0][1].done():
            return self.outer.filled([rule for rule, _ in threads])
        return Scalar(self.outer, threads, self.first)

    def run(self, plain: bytes) -> Frame | None:
        if self.first != QUOTE:
            return super().run(plain)
        if len(self.threads) > 1:
            work.spend(len(self.threads) * (2 + len(plain) // 4))
        threads = [(rule, moved) for rule, scan in self.threads if (moved := scan.run(plain))]
        return Scalar(self.outer, threads, QUOTE) if threads else None

    def quoted(self) -> bool:
        return self.first == QUOTE

    def mask(self) -> int:
        after = self.settle() if self.first in _NUMERIC else None
        mask = after.mask() if after else 0
        for _, scan in self.threads:
            mask |= scan.mask()
        return mask

    def settle(self) -> Frame | None:
        rules = [rule for rule, scan in self.threads if scan.done()]
        return self.outer.filled(rules) if rules else None

    def finishes(self) -> Finishes:
        work.spend(3 * len(self.threads))
        return {rule: scan.ending() for rule, scan in self.threads}

    def moves(self, last_key: str | None) -> Iterator[Iterable[bytes]]:
        return (scan.endings() for _, scan in self.threads)

    def open_ended(self) -> bool:
        return any(scan.open_ended() for _, scan in self.threads)

    def variety(self) -> int:
        work.spend(3 * len(self.threads))
        return max(scan.variety() for _, scan in self.threads)

    def roomy(self, taken: int) -> int:
        return reduce(or_, (scan.roomy(taken) for _, scan in self.threads))


class Separator(Frame):
    """The bytes in `text` are due, and after them comes `then`."""

    __slots__ = ("outer", "syntax", "text", "then")
    place: Place = "gap"

    def __init__(self, syntax: Syntax, text: bytes, then: Frame) -> None:
        self.syntax = syntax
        self.text = text
        self.then = then
        self.outer = then.outer

    def step(self, byte: int) -> Frame | None:
        if byte == self.text[0]:
            return separated(self.syntax, self.text[1:], self.then)
        return self if byte in self.syntax.blanks else None

    def mask(self) -> int:
        return 1 << self.text[0] | self.syntax.blank_mask

    def finishes(self) -> Finishes:
        return {rule: self.text + text for rule, text in self.then.finishes().items()}

    def moves(self, last_key: str | None) -> Iterable[Iterable[bytes]]:
        return [[self.text]]

    def variety(self) -> int:
        return self.then.variety()


def separated(syntax: Syntax, text: bytes, then: Frame) -> Frame:
    return Separator(syntax, text, then) if text else then


class End(Frame):
    """After the outermost value, which fitted `rules`."""

    __slots__ = ("outer", "rules", "slot")
    place: Place = "after"

    def __init__(self, slot: Slot, rules: Sequence[Rule]) -> None:
        self.outer = None
        self.slot = slot
        self.rules = rules

    def step(self, byte: int) -> Frame | None:
        return self if byte in self.slot.syntax.blanks else None

    def mask(self) -> int:
        return self.slot.syntax.blank_mask

    def finishes(self) -> Finishes:
        return {None: b""}

    def moves(self, last_key: str | None) -> Iterable[Iterable[bytes]]:
        return ()

    def depth(self) -> int:
        return len(self.slot.path)


def shortest(frame: Frame, depth: int = 0) -> bytes:
    """The fewest bytes that finish the value at `depth`, or the document."""
    return min(finishes_at(frame, depth).values(), key=len)


def finishes_at(frame: Frame, depth: int) -> Finishes:
    frame = frame.inside(depth)
    finishes, slot = frame.finishes(), frame.outer
    while slot is not None and len(slot.path) >= depth:
        finishes, slot = slot.carry(finishes), slot.outer
    return finishes
