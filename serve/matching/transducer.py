"""Follows arguments that are not JSON, and releases the JSON that all their readings share."""

import os
from dataclasses import dataclass, replace

import closer
from serve.matching.readings import (
    Content,
    Done,
    Json,
    Number,
    Quoted,
    Reading,
    String,
    Tag,
    Value,
)
from serve.matching.syntaxes import readings_of
from serve.model.arguments import ArgumentSyntax


@dataclass(frozen=True, slots=True)
class Transducer:
    syntax: ArgumentSyntax
    readings: tuple[Reading, ...]
    released: bytes
    """The JSON that the last byte made certain."""
    spent: tuple[Reading, ...] = ()
    """Those that can take no further byte, such as a listed string that is whole."""

    @classmethod
    def begin(
        cls, syntax: ArgumentSyntax, separators: tuple[str, str], cursor: closer.Cursor
    ) -> "Transducer":
        return cls(syntax, (), b"")._agreed(readings_of(syntax, separators).at_start(cursor))

    @property
    def done(self) -> bool:
        return isinstance(self.readings[0], Done)

    @property
    def likeliest_held(self) -> bytes:
        """What a cut keeps of the text still in dispute. It leaves a string open."""
        if self.syntax.nested:  # Its readings differ only in what the model has yet to write.
            return b""
        return self.readings[0].json.held.removesuffix(b'"')

    @property
    def cursors(self) -> list[closer.Cursor]:
        """Of the keys and values that the next byte may belong to, were it legal."""
        readings = (*self.readings, *self.spent)
        return [r.json.cursor for r in readings if isinstance(r, Content)]

    @property
    def origins(self) -> list[closer.Cursor]:
        """Those ahead of the punctuation or the literal that is being written."""
        return [r.origin for r in self.readings if isinstance(r, Tag) and r.origin]

    @property
    def in_raw_string(self) -> bool:
        return any(isinstance(reading, String) for reading in (*self.readings, *self.spent))

    def rest(self, written: bytes, begun: bytes, whole: bytes) -> bytes:
        """The text that takes a cut call from `begun` to `whole`, in any quotes that are open.

        `written` is what stands for `begun`, and may have tags for which JSON has no text."""
        if (usual := self.syntax.write(whole)).startswith(written):
            return usual[len(written) :]
        first, owed, quote = self.readings[0], b"", None
        if isinstance(first, Tag) and first.origin and not first.json.held:
            owed, quote = first.text, first.quote
        quote = next(
            (r.quote for r in (*self.readings, *self.spent) if isinstance(r, Quoted)), quote
        )
        return owed + self.syntax.write(whole, quote)[len(self.syntax.write(begun, quote)) :]

    def beginning(self, held: bytes) -> "Transducer":
        """With only the readings that go on with this JSON, if there are any."""
        agreeing = [reading for reading in self.readings if reading.json.held.startswith(held)]
        return self._agreed(agreeing or list(self.readings))

    def legal(self) -> bytes:
        return bytes(dict.fromkeys(b"".join(reading.legal() for reading in self.readings)))

    def step(self, byte: int) -> "Transducer | None":
        onward: list[Reading] = []
        for reading in self.readings:
            if isinstance(reading, Tag) and reading.decisive and reading.text == bytes((byte,)):
                return self._agreed(reading.step(byte))
            onward += reading.step(byte)
        if not onward:
            return None
        after = self._agreed(onward)
        if chr(byte).isspace() and not after.cursors:  # It may yet be a string's, and not a tag's.
            ended = (r for r in (*self.readings, *self.spent) if isinstance(r, String))
            return replace(after, spent=tuple(ended))
        return after

    def _agreed(self, readings: list[Reading]) -> "Transducer":
        live, spent = list[Reading](), list[Reading]()
        for reading in readings:
            (spent if _is_spent(reading) else live).append(reading)
        shared = os.path.commonprefix([reading.json.held for reading in live])  # noqa: RUF071
        if shared:
            live = [r._replace(json=Json(r.json.cursor, r.json.held[len(shared) :])) for r in live]
        return Transducer(self.syntax, tuple(live), shared or b"", tuple(spent))


def _is_spent(reading: Reading) -> bool:
    """It can take no byte, and would only keep the others from agreeing."""
    if isinstance(reading, String | Quoted):
        return reading.json.cursor.legal_bytes() == b'"'
    return isinstance(reading, Number | Value) and not reading.legal()
