"""Arrays whose items must differ.

Each item is read as a document of its own. A byte is legal only if the item can still become a
value that the array does not hold, which usually follows from counting and else takes a search.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from random import Random
from typing import Any, TypeAlias

from rpds import HashTrieSet

from closer import work
from closer.cursor import plans
from closer.cursor.arrays import Array, Thread, foremost
from closer.cursor.frames import (
    End,
    Finishes,
    Frame,
    Separator,
    Slot,
    finishes_at,
    keep_shorter,
    shortest,
)
from closer.cursor.scans import BYTE, Rope, bytes_in, unroll
from closer.cursor.search import completions, plainly_at_least
from closer.cursor.syntax import Sample
from closer.rules import ArrayRule, Node
from closer.strings.language import PLENTY

Values: TypeAlias = "HashTrieSet[str]"

_NO_VALUES: Values = HashTrieSet()
# How many values of an item to weigh, when a longer one might leave less to write after it.
_RIVALS = 64
_REMEMBERED = 16
_GUESSES = 8
_GUESS_DIGITS = 12


def open_array(slot: Slot, rules: Sequence[ArrayRule]) -> Frame:
    return (UniqueArray if any(rule.unique for rule in rules) else Array).open(slot, rules)


class UniqueArray(Array):
    __slots__ = ("seen",)

    def __init__(
        self,
        outer: Slot,
        threads: Sequence[Thread],
        index: int = 0,
        seen: Values = _NO_VALUES,
    ) -> None:
        super().__init__(outer, threads, index)
        self.seen = seen

    def item(self) -> Frame | None:
        slot = self.slot()
        if slot is None:
            return None
        item = UniqueItem(self, slot, Slot(self.syntax, None, slot.path, slot.options), None)
        return item if item.viable() else None

    def plan(self, thread: Thread, index: int) -> plans.Plan | None:
        rule, tally = thread
        if not rule.unique or plans.satisfied(rule, index, tally):
            return super().plan(thread, index)
        needed = max(rule.least - index, 1)
        plan = list(islice(self.fill(thread), needed))
        return plan if len(plan) == needed else None

    def fill(self, thread: Thread) -> Iterator[Sample]:
        """Items that the array lacks, smallest first, after any witness that it is owed."""
        rule, tally = thread
        taken = self.seen
        options = rule.options(self.index)
        if tally == (0,):
            witnesses = self._unused([node for hits, node in options if hits], taken)
            if (witness := next(witnesses, None)) is None:
                return
            yield witness
            taken = taken.insert(identity(witness.text))
        yield from self._unused([node for _, node in options], taken)

    def _unused(self, nodes: list[Node], taken: Values) -> Iterator[Sample]:
        if nodes:
            path = (*self.outer.path, self.index)
            slot = Slot(self.syntax, None, path, [(node, None) for node in nodes])
            for value, sample in _smallest_values(slot):
                work.spend(1)
                if value not in taken:
                    yield sample


def _smallest_values(slot: Slot) -> Iterator[tuple[str, Sample]]:
    """Each value's identity and text, smallest first.

    The first few are remembered, because a recursive schema asks for them at every level.
    """
    syntax, place = slot.syntax, (slot.rules, slot.room)
    known = dict(syntax.runners_up.get(place, {}))
    yield from known.items()
    # The very smallest needs no search.
    smallest = sorted((syntax.smallest[rule].text for rule in slot.rules), key=len)
    for text in chain(smallest[:1], completions(slot, len(slot.path) + 1)):
        if (value := identity(text)) not in known:
            known[value] = Sample(text, _height(json.loads(text)))
            if len(known) <= _REMEMBERED:
                syntax.runners_up[place] = dict(known)
            yield value, known[value]


class UniqueItem(Frame):
    """Inside one item of `array`: `inner` is the position in it, and `text` its bytes."""

    __slots__ = ("_finishes", "_steps", "array", "inner", "outer", "place", "slot", "text")

    def __init__(self, array: UniqueArray, slot: Slot, inner: Frame, text: Rope) -> None:
        self.array = array
        self.slot = slot
        self.outer = array.outer
        self.inner = inner
        self.place = inner.place
        self.text = text
        # Each enclosing unique array looks ahead through this frame. Unless they share what they
        # find, the work multiplies at every level.
        self._steps: dict[int, Frame | None] = {}
        self._finishes: Finishes | None = None

    def viable(self) -> bool:
        seen = len(self.array.seen)
        if not seen or plainly_at_least(seen + 1, self.inner, self._level):
            return True
        return any(self._arrays_after(self._guesses())) or any(self._fresh())

    def step(self, byte: int) -> Frame | None:
        if byte not in self._steps:
            self._steps[byte] = self._step(byte)
        return self._steps[byte]

    def _step(self, byte: int) -> Frame | None:
        work.spend(4)
        inner = self.inner.step(byte)
        if inner is None:
            after = self.settle()
            return None if after is None or isinstance(after, UniqueItem) else after.step(byte)
        text = (self.text, BYTE[byte])
        if isinstance(inner, End):
            return self._after(inner, unroll(text))
        item = UniqueItem(self.array, self.slot, inner, text)
        return item if isinstance(self.inner, Separator) or item.viable() else None

    def run(self, plain: bytes) -> Frame | None:
        if not self.quoted():
            return super().run(plain)
        inner = self.inner.run(plain)
        if inner is None:
            return None
        item = UniqueItem(self.array, self.slot, inner, (self.text, plain))
        return item if item.viable() else None

    def quoted(self) -> bool:
        return self.inner.quoted()

    def mask(self) -> int:
        mask, after = self.inner.mask(), self.settle()
        if self.array.seen:
            sure = self.inner.roomy(len(self.array.seen))
            mask = sure | sum(1 << byte for byte in bytes_in(mask & ~sure) if self.step(byte))
        return mask if after is None or isinstance(after, UniqueItem) else mask | after.mask()

    def settle(self) -> Frame | None:
        inner = self.inner.settle()
        if inner is None or inner is self.inner:
            return inner and self
        if isinstance(inner, End):
            return self._after(inner, unroll(self.text))
        item = UniqueItem(self.array, self.slot, inner, self.text)
        return item if item.viable() else None

    def finishes(self) -> Finishes:
        if self._finishes is None:
            self._finishes = self._weigh_endings()
        return self._finishes

    def _weigh_endings(self) -> Finishes:
        finishes: Finishes = {}
        text = unroll(self.text)
        unconstrained = list(self._shortest_by_rule())
        endings = list(self._arrays_after(unconstrained))
        if any(identity(text + ending) in self.array.seen for ending in unconstrained):
            endings += islice(self._fresh(), 1 if len(self.slot.options) == 1 else _RIVALS)
        for ending, after in endings:
            for rule, rest in after.finishes().items():
                keep_shorter(finishes, rule, ending + rest)
        return finishes

    def moves(self, last_key: str | None) -> Iterable[Iterable[bytes]]:
        return self.inner.moves(last_key)

    def depth(self) -> int:
        return self.inner.depth()

    def open_ended(self) -> bool:
        return self.inner.open_ended()

    def due(self) -> Slot | None:
        return self.inner.due()

    def inside(self, depth: int) -> Frame:
        return self.inner.inside(depth) if len(self.slot.path) < depth else self

    def variety(self) -> int:
        return max(self.inner.variety() - len(self.array.seen), 1)

    def endless(self) -> bool:
        syntax, index, room = self.slot.syntax, self.array.index + 1, self.slot.room
        ways = min(syntax.array_variety(rule, index, room) for rule, _ in self.array.threads)
        return ways >= PLENTY or self.inner.endless()

    def _guesses(self) -> Iterator[bytes]:
        """The shortest ending and a few long ones: a search would meet every short value first."""
        yield from self._shortest_by_rule()
        rng = Random(len(self.array.seen))
        for _ in range(_GUESSES):
            work.spend(40)
            frame, text = self.inner, b""
            for digit in rng.choices(b"123456789", k=_GUESS_DIGITS):
                after = frame.step(digit)
                if after is None:
                    break
                frame, text = after, text + BYTE[digit]
            if text:
                yield text + shortest(frame, self._level)

    def _fresh(self) -> Iterator[tuple[bytes, Frame]]:
        """The endings that the array takes, shortest first, and the array after each."""
        if isinstance(self.inner, Slot) and self.inner.owner is None:  # The item has not begun.
            return self._arrays_after(sample.text for _, sample in _smallest_values(self.inner))
        return self._arrays_after(completions(self.inner, self._level))

    def _shortest_by_rule(self) -> Iterable[bytes]:
        if self.inner.depth() < self._level:
            return [self.slot.syntax.smallest[rule].text for rule in self.slot.rules]
        return finishes_at(self.inner, self._level).values()

    @property
    def _level(self) -> int:
        return len(self.slot.path) + 1

    def _arrays_after(self, endings: Iterable[bytes]) -> Iterator[tuple[bytes, Frame]]:
        text = unroll(self.text)
        for ending in endings:
            work.spend(8 + len(ending))
            fed = self.inner.feed(ending)
            end = fed and fed.settle()
            if isinstance(end, End) and (after := self._after(end, text + ending)):
                yield ending, after

    def _after(self, end: End, text: bytes) -> Frame | None:
        array, value = self.array, identity(text)
        threads = foremost(self.slot.takers(end.rules))
        if value in array.seen:
            threads = [thread for thread in threads if not thread[0].unique]
        seen = array.seen.insert(value)
        return UniqueArray(array.outer, threads, array.index + 1, seen) if threads else None


def identity(text: bytes) -> str:
    """Equal for texts that JSON Schema holds equal."""
    work.spend(4 + len(text) // 64)
    return _CANONICAL.encode(_BY_VALUE.decode(text.decode()))


def _number(numeral: str) -> int | float:
    value = float(numeral)
    return int(value) if value.is_integer() else value


_BY_VALUE = json.JSONDecoder(parse_float=_number)
_CANONICAL = json.JSONEncoder(sort_keys=True)


def _height(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_height, value.values() if isinstance(value, dict) else value), default=0)
