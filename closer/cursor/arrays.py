"""The frame between an array's items."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from closer import work
from closer.cursor import plans
from closer.cursor.frames import (
    CLOSE_ARRAY,
    Container,
    Finishes,
    Frame,
    Place,
    Slot,
    keep_shorter,
    separated,
)
from closer.cursor.plans import Tally
from closer.rules import ArrayRule, Node

Thread = tuple[ArrayRule, Tally]


class Array(Container):
    """After the bracket, or after `index` items."""

    __slots__ = ("index", "outer", "place", "syntax", "threads")
    outer: Slot

    def __init__(self, outer: Slot, threads: Sequence[Thread], index: int = 0) -> None:
        self.outer = outer
        self.syntax = outer.syntax
        self.threads = threads
        self.index = index
        self.place: Place = "after" if index else "value"

    @classmethod
    def open(cls, slot: Slot, rules: Sequence[ArrayRule]) -> Self:
        return cls(slot, [(rule, (0,) * len(rule.counts)) for rule in rules])

    def step(self, byte: int) -> Frame | None:
        syntax = self.syntax
        if byte == CLOSE_ARRAY:
            rules = self._closable()
            return self.outer.filled(rules) if rules else None
        if byte in syntax.blanks:
            return self
        if self.index and byte != syntax.comma[0]:
            return None
        item = self.item()
        if item is None:
            return None
        return separated(syntax, syntax.comma[1:], item) if self.index else item.step(byte)

    def mask(self) -> int:
        mask = self.syntax.blank_mask | bool(self._closable()) << CLOSE_ARRAY
        if item := self.item():
            mask |= 1 << self.syntax.comma[0] if self.index else item.mask()
        return mask

    def open_ended(self) -> bool:
        slot = self.due()
        return slot is not None and slot.open_ended()

    def due(self) -> Slot | None:
        return None if self.index else self.slot()

    def item(self) -> Frame | None:
        """The frame in which the next item begins, if there can be one."""
        return self.slot()

    def slot(self) -> Slot | None:
        syntax, index, room = self.syntax, self.index, self.outer.room - 1
        work.spend(2 + 2 * len(self.threads))
        found: list[tuple[Node, Thread]] = []
        for thread in self.threads:
            rule, tally = thread
            for hits, node in rule.options(index):
                if not syntax.fitting(node, room):
                    continue
                if not tally:
                    found.append((node, thread))
                    continue
                after = plans.tallied(rule, tally, hits)
                if after and plans.array_plan(syntax, rule, index + 1, after, room) is not None:
                    found.append((node, (rule, after)))
        return Slot(syntax, self, (*self.outer.path, index), found) if found else None

    def after(self, key: Any, threads: Sequence[Any]) -> Frame:
        return Array(self.outer, foremost(threads), self.index + 1)

    def rest(self, key: Any, thread: Any) -> bytes | None:
        return self._write(self.index + 1, self.plan(thread, self.index + 1))

    def plan(self, thread: Thread, index: int) -> plans.Plan | None:
        return plans.array_plan(self.syntax, thread[0], index, thread[1], self.outer.room - 1)

    def finishes(self) -> Finishes:
        if not self.index:
            return self.as_smallest(rule for rule, _ in self.threads)
        finishes: Finishes = {}
        for thread in self.threads:
            if text := self._write(self.index, self.plan(thread, self.index)):
                keep_shorter(finishes, thread[0], text)
        return finishes

    def moves(self, last_key: str | None) -> Iterator[Iterable[bytes]]:
        if self._closable():
            yield [b"]"]
        if item := self.item():
            yield from [[self.syntax.comma]] if self.index else item.moves(None)

    def variety(self) -> int:
        room = self.outer.room - 1
        work.spend(6 * len(self.threads))
        return max(self.syntax.array_variety(rule, self.index, room) for rule, _ in self.threads)

    def _write(self, index: int, plan: plans.Plan | None) -> bytes | None:
        return None if plan is None else plans.write(self.syntax, plan, follows=index > 0) + b"]"

    def _closable(self) -> list[ArrayRule]:
        return [rule for rule, tally in self.threads if plans.satisfied(rule, self.index, tally)]


def foremost(threads: Sequence[Thread]) -> Sequence[Thread]:
    """Without the threads that only lag behind another in counting a `contains`."""
    if len(threads) == 1:
        return threads
    known = set(threads)
    return [
        (rule, tally)
        for rule, tally in threads
        if not any(
            most is None and (rule, (*tally[:bit], tally[bit] + 1, *tally[bit + 1 :])) in known
            for bit, (_, most) in enumerate(rule.counts)
        )
    ]
