"""The ways to read tagged arguments as JSON, each with a cursor of its own.

Tagged text does not say what it is: `12` may be a number or a string, and a line break may be a
string's or the closing tag's. So every reading that fits the schema goes on until one is left.
Lists of readings are in order of preference.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import closer
from serve.matching.tags import PYTHON_LITERALS, TagSyntax

_ESCAPED = {byte: json.dumps(chr(byte))[1:-1].encode() for byte in (*range(0x20), *b'"\\')}
_BY_ESCAPE = {escape: byte for byte, escape in _ESCAPED.items()}
_ESCAPE_STEMS = (b"\\", b"\\u000", b"\\u001")


class Json(NamedTuple):
    cursor: closer.Cursor
    held: bytes = b""
    """What the cursor has passed and other readings do not agree with yet."""

    def plus(self, data: bytes) -> "Json | None":
        cursor = self.cursor.copy()
        return Json(cursor, self.held + data) if cursor.feed(data) else None


class Tag(NamedTuple):
    """Fixed text, of which `text` is left."""

    json: Json
    text: bytes
    then: Callable[[Json], "list[Reading]"]
    decisive: bool = False
    """Once whole, it rules out every other reading, as it would in the family's own parser."""

    def legal(self) -> bytes:
        return self.text[:1]

    def step(self, byte: int) -> "list[Reading]":
        if byte != self.text[0]:
            return []
        return [self._replace(text=self.text[1:])] if len(self.text) > 1 else self.then(self.json)


class String(NamedTuple):
    """A key or a string value, written with no quotes and no escapes."""

    json: Json
    terminator: bytes
    then: Callable[[Json], "list[Reading]"]
    recent: bytes = b""
    padded: bool = False
    """Its last byte may be the line break of a terminator that came too soon."""

    def legal(self) -> bytes:
        raw = self.json.cursor.legal_bytes().translate(None, self._barred())
        if b"\\" not in raw:
            return raw.replace(b'"', b"")
        after = (self.json.plus(stem) for stem in _ESCAPE_STEMS)
        return _unescaped(raw, *(fed.cursor.legal_bytes() if fed else b"" for fed in after))

    def step(self, byte: int) -> "list[Reading]":
        data = bytes((byte,))
        fed = data != self._barred() and self.json.plus(_ESCAPED.get(byte) or data)
        recent = (self.recent + data)[-len(self.terminator) :]
        padded = data.isspace() and self.terminator.startswith(data) and not self.json.plus(b'"')
        return self._replace(json=fed, recent=recent, padded=padded).or_its_end() if fed else []

    def _barred(self) -> bytes:
        """The last byte of a closing tag. A string that may not end yet must not swallow one."""
        tag = self.terminator.strip()
        spells_it = len(tag) > 1 and self.recent.endswith(tag[:-1])
        return tag[-1:] if spells_it and self.json.cursor.legal_bytes() != tag[-1:] else b""

    def or_its_end(self) -> "list[Reading]":
        closed = self.json.plus(b'"')
        if closed is None:
            return [self]
        ends = [_terminator(closed, self.terminator, self.then)]
        # Models leave out the line break ahead of a closing tag, which must not pass for text.
        bare = self.terminator.lstrip()
        if bare != self.terminator and not self.padded and self.json.plus(bare[:1]):
            ends.append(_terminator(closed, bare, self.then))
        return [*ends, self]


class Value(NamedTuple):
    """Any other value, written as JSON."""

    json: Json
    terminator: bytes
    then: Callable[[Json], "list[Reading]"]
    begun: bool = False
    depth: int = 0
    quoted: bool = False
    escaping: bool = False

    def legal(self) -> bytes:
        return self.json.cursor.legal_bytes().translate(None, self._not_ours())

    def step(self, byte: int) -> "list[Reading]":
        fed = None if byte in self._not_ours() else self.json.plus(bytes((byte,)))
        if fed is None:
            return []
        after = self._replace(
            json=fed,
            begun=True,
            depth=self.depth + (0 if self.quoted else (byte in b"{[") - (byte in b"}]")),
            quoted=self.quoted != (byte == ord('"') and not self.escaping),
            escaping=byte == ord("\\") and not self.escaping,
        )
        whole = not after.depth and (fed.plus(b",") or fed.plus(b"}"))
        return [_terminator(fed, self.terminator, self.then), after] if whole else [after]

    def _not_ours(self) -> bytes:
        """The bytes that would begin a string, or end the value."""
        return b"" if self.depth else b",}" if self.begun else b'"'


class Done(NamedTuple):
    json: Json

    def legal(self) -> bytes:
        return b""

    def step(self, byte: int) -> "list[Reading]":
        return []


Reading = Tag | String | Value | Done


class Readings:
    """Says which readings begin at each place in a call."""

    def __init__(self, syntax: TagSyntax, separators: tuple[str, str]) -> None:
        self._syntax = syntax
        self._comma, self._colon = (separator.encode() for separator in separators)

    def at_start(self, cursor: closer.Cursor) -> list[Reading]:
        opened = Json(cursor).plus(b"{")
        assert opened is not None, "arguments are an object"
        return self._key_or_end(opened, b"")

    def _after_value(self, written: Json) -> list[Reading]:
        return self._key_or_end(written, self._comma)

    def _key_or_end(self, written: Json, comma: bytes) -> list[Reading]:
        readings: list[Reading] = []
        if key := written.plus(comma + b'"'):
            readings.append(Tag(key, self._syntax.before_key, self._key))
        if whole := written.plus(b"}"):
            readings.append(Tag(whole, self._syntax.ending, lambda done: [Done(done)]))
        return readings

    def _key(self, written: Json) -> list[Reading]:
        return String(written, self._syntax.before_value, self._value).or_its_end()

    def _value(self, key: Json) -> list[Reading]:
        due, terminator = key.plus(self._colon), self._syntax.after_value
        assert due is not None, "a cursor has no dead ends"
        readings: list[Reading] = [Value(due, terminator, self._after_value)]
        if self._syntax.python_literals and len(due.cursor.legal_bytes()) > 1:
            readings += [
                Tag(fed, text, lambda fed: [_terminator(fed, terminator, self._after_value)])
                for value, text in PYTHON_LITERALS.items()
                if (fed := due.plus(value))
            ]
        if quoted := due.plus(b'"'):
            readings += String(quoted, terminator, self._after_value).or_its_end()
        return readings


def _terminator(written: Json, text: bytes, then: Callable[[Json], list[Reading]]) -> Tag:
    tag = text.rstrip()
    if tag == text:
        return Tag(written, tag, then, decisive=True)
    return Tag(written, tag, lambda held: [Tag(held, text[len(tag) :], then)], decisive=True)


@lru_cache(maxsize=1024)
def _unescaped(raw: bytes, *after_stems: bytes) -> bytes:
    """The characters' first bytes, given what the cursor takes as it is and after each stem."""
    escapes = (
        stem + bytes((byte,))
        for stem, legal in zip(_ESCAPE_STEMS, after_stems, strict=True)
        for byte in legal
    )
    escaped = bytes(_BY_ESCAPE[escape] for escape in escapes if escape in _BY_ESCAPE)
    return escaped + raw.translate(None, b'"\\')
