"""Finds the decisions in a document as it is delivered, and the option that each one took."""

from collections.abc import Iterator
from dataclasses import dataclass

import closer
from serve import work
from serve.decode.plan import Target


@dataclass(frozen=True)
class Taken:
    decision: closer.Decision
    chosen: closer.Option
    cursor: closer.Cursor
    offset: int
    """Where the decision began, in the document's bytes. `cursor` stands there."""


class DecisionReader:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.text = bytearray()
        self._cursor = target.cursor()
        self._open: tuple[closer.Decision, closer.Cursor, int] | None = None
        self._agreeing: list[tuple[bytes, closer.Option]] = []

    def read(self, data: bytes) -> Iterator[Taken]:
        for byte in data:
            if decision := self._cursor.decision():
                yield from self.settle()
                self._open = (decision, self._cursor.copy(), len(self.text))
                self._agreeing = [(t, option) for option in decision.options for t in option.texts]
            self._cursor.feed(bytes((byte,)))
            self.text.append(byte)
            if self._open and self._narrow(len(self.text) - 1 - self._open[2], byte):
                yield from self.settle()

    def settle(self) -> Iterator[Taken]:
        """Of 1 and 10, `10` took the longer and `1` the shorter. A `]` took no option at all."""
        if self._open is None:
            return
        agreeing = self._agreeing
        (decision, cursor, offset), self._open = self._open, None
        if agreeing:
            whole = [pair for pair in agreeing if offset + len(pair[0]) <= len(self.text)]
            _, chosen = max(whole or agreeing, key=lambda pair: len(pair[0]))
            yield Taken(decision, chosen, cursor, offset)

    def _narrow(self, at: int, byte: int) -> bool:
        """Keeps the texts that agree with this byte of the decision. True if that settles it."""
        work.charge(len(self._agreeing) // 8)
        agreeing = [pair for pair in self._agreeing if len(pair[0]) <= at or pair[0][at] == byte]
        self._agreeing = agreeing
        return len(agreeing) <= 1 or all(len(text) <= at + 1 for text, _ in agreeing)
