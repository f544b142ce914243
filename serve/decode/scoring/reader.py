"""Finds the decisions in a document as it is delivered, and the option that each one took."""

from collections.abc import Iterator
from dataclasses import dataclass

import closer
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

    def read(self, data: bytes) -> Iterator[Taken]:
        for byte in data:
            if decision := self._cursor.decision():
                yield from self.settle()
                self._open = (decision, self._cursor.copy(), len(self.text))
            self._cursor.feed(bytes((byte,)))
            self.text.append(byte)
            if self._open and not self._undecided():
                yield from self.settle()

    def settle(self) -> Iterator[Taken]:
        """Of 1 and 10, `10` took the longer and `1` the shorter. A `]` took no option at all."""
        if self._open is None:
            return
        agreeing = self._agreeing()
        (decision, cursor, offset), self._open = self._open, None
        if agreeing:
            whole = [pair for pair in agreeing if offset + len(pair[0]) <= len(self.text)]
            _, chosen = max(whole or agreeing, key=lambda pair: len(pair[0]))
            yield Taken(decision, chosen, cursor, offset)

    def _undecided(self) -> bool:
        agreeing, written = self._agreeing(), self._written()
        return len(agreeing) > 1 and any(len(text) > len(written) for text, _ in agreeing)

    def _agreeing(self) -> list[tuple[bytes, closer.Option]]:
        options = self._open[0].options if self._open else ()
        written = self._written()
        return [(t, o) for o in options for t in o.texts if t.startswith(written[: len(t)])]

    def _written(self) -> bytes:
        return bytes(self.text[self._open[2] :]) if self._open else b""
