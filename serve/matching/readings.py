"""The ways to read arguments of another syntax as JSON, each with a cursor of its own.

Such text need not say what it is: between tags, `12` may be a number or a string, and a line break
may be a string's or the closing tag's. So every reading that fits the schema goes on until one is
left. Lists of readings are in order of preference.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import closer
from closer.strings.spelling import BACKSLASH, QUOTE
from serve.matching.escapes import BEGINS_NO_KEY, ESCAPED, KEEP_BACKSLASH, PYTHON_ESCAPES
from serve.model.arguments import JSON_LITERALS, ArgumentSyntax, Quote, Style

_BY_ESCAPE = {escape: byte for byte, escape in ESCAPED.items()}
_ESCAPE_STEMS = (b"\\", b"\\u000", b"\\u001")
_EVERY_BYTE = bytes(range(256))
_NOT_IN_NUMBERS = _EVERY_BYTE.translate(None, b"+-.0123456789eE")


class Json(NamedTuple):
    cursor: closer.Cursor
    held: bytes = b""
    """What the cursor has passed and other readings do not agree with yet."""

    def plus(self, data: bytes) -> "Json | None":
        cursor = self.cursor.copy()
        return Json(cursor, self.held + data) if cursor.feed(data) else None


Then = Callable[[Json], "list[Reading]"]


class Tag(NamedTuple):
    """Fixed text, of which `text` is left."""

    json: Json
    text: bytes
    then: Then
    decisive: bool = False
    """Once whole, it rules out every other reading, as it would in the family's own parser."""
    origin: closer.Cursor | None = None
    """If the text stands for JSON of its own, the cursor ahead of that."""
    quote: Quote | None = None
    """The one that it opens."""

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
    then: Then
    recent: bytes = b""
    padded: bool = False
    """Its last byte may be the line break of a terminator that came too soon."""
    begins_no_key: bytes = b""
    """Set for a key that no tag of its own opens: the bytes that begin something else there."""
    then_with_text: "Callable[[bytes, Json], list[Reading]] | None" = None
    """In place of `then`. It is given the whole text, which `recent` then keeps."""

    def legal(self) -> bytes:
        return self._characters().translate(None, self._barred())

    def _characters(self) -> bytes:
        raw = self.json.cursor.legal_bytes()
        if b"\\" not in raw:
            return raw.replace(b'"', b"")
        after = (self.json.plus(stem) for stem in _ESCAPE_STEMS)
        return _unescaped(raw, *(fed.cursor.legal_bytes() if fed else b"" for fed in after))

    def step(self, byte: int) -> "list[Reading]":
        data = bytes((byte,))
        fed = byte not in self._barred() and self.json.plus(ESCAPED.get(byte) or data)
        recent = (self.recent + data)[0 if self.then_with_text else -len(self.terminator) :]
        padded = data.isspace() and self.terminator.startswith(data) and not self.json.plus(b'"')
        return self._replace(json=fed, recent=recent, padded=padded).or_its_end() if fed else []

    def _barred(self) -> bytes:
        """The last byte of a closing tag. A string that may not end yet must not swallow one."""
        tag = self.terminator.strip()
        if self.begins_no_key and self.json.cursor.open_ended:
            characters = self._characters()
            # One that could take in a bracket could take in the rest of the call.
            barred = tag * (b"}" in characters) + self.begins_no_key * (not self.recent)
            return barred if characters.translate(None, barred) else b""
        spells_it = len(tag) > 1 and self.recent.endswith(tag[:-1])
        return tag[-1:] if spells_it and self.json.cursor.legal_bytes() != tag[-1:] else b""

    def or_its_end(self) -> "list[Reading]":
        closed = self.json.plus(b'"')
        if closed is None:
            return [self]
        then = partial(self.then_with_text, self.recent) if self.then_with_text else self.then
        if self.begins_no_key and not self.json.cursor.open_ended:
            return [Tag(closed, self.terminator, then), self]  # `dc` and `dc:title` may be keys.
        ends = [_terminator(closed, self.terminator, then)]
        # Models leave out the line break ahead of a closing tag, which must not pass for text.
        bare = self.terminator.lstrip()
        if bare != self.terminator and not self.padded and self.json.plus(bare[:1]):
            ends.append(_terminator(closed, bare, then))
        return [*ends, self]


class Quoted(NamedTuple):
    """A key or a string value in Python's quotes."""

    json: Json
    quote: Quote
    then: Then
    escaping: bool = False

    def legal(self) -> bytes:
        if self.escaping:
            return b"".join(self._escapes())
        plain = self.json.cursor.legal_bytes()
        if BACKSLASH not in plain and ord("'") not in plain:
            return plain.replace(b'"', b"")
        unescaped = (
            byte for byte in (QUOTE, *self.quote.controls) if self.json.plus(ESCAPED[byte])
        )
        legal = plain.translate(None, b'"\\') + bytes(unescaped) + b"\\" * any(self._escapes())
        return legal.replace(self.quote.closer, b"")

    def step(self, byte: int) -> "list[Reading]":
        data = bytes((byte,))
        if self.escaping:
            kept = b"\\\\" + data if byte in KEEP_BACKSLASH else None
            meant = PYTHON_ESCAPES.get(byte, kept)
        elif byte == BACKSLASH:
            return [self._replace(escaping=True)] if any(self._escapes()) else []
        elif data == self.quote.closer:
            meant = None
        else:
            meant = ESCAPED[byte] if byte == QUOTE or byte in self.quote.controls else data
        fed = meant and self.json.plus(meant)
        return Quoted(fed, self.quote, self.then).or_its_end() if fed else []

    def or_its_end(self) -> "list[Reading]":
        closed = self.json.plus(b'"')
        return [Tag(closed, self.quote.closer, self.then), self] if closed else [self]

    def _escapes(self) -> Iterator[bytes]:
        """The bytes that may follow a backslash."""
        yield from (bytes((b,)) for b, meant in PYTHON_ESCAPES.items() if self.json.plus(meant))
        if kept := self.json.plus(b"\\\\"):
            yield bytes(byte for byte in kept.cursor.legal_bytes() if byte in KEEP_BACKSLASH)


class Number(NamedTuple):
    """One that no tag ends."""

    json: Json
    then: Then

    def legal(self) -> bytes:
        return self.json.cursor.legal_bytes().translate(None, _NOT_IN_NUMBERS)

    def step(self, byte: int) -> "list[Reading]":
        fed = None if byte in _NOT_IN_NUMBERS else self.json.plus(bytes((byte,)))
        return [*self.then(fed), Number(fed, self.then)] if fed else []


class Value(NamedTuple):
    """Any value but a string, written as JSON between tags."""

    json: Json
    terminator: bytes
    then: Then
    first: bytes
    """The bytes by which it may begin."""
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
        whole = not after.depth and (fed.plus(b",") or fed.plus(b"}") or fed.plus(b"]"))
        return [_terminator(fed, self.terminator, self.then), after] if whole else [after]

    def _not_ours(self) -> bytes:
        """The bytes that would begin a value of another type, or end this one."""
        if not self.begun:
            return _EVERY_BYTE.translate(None, self.first)
        return b"" if self.depth else b",}]"


class Done(NamedTuple):
    json: Json

    def legal(self) -> bytes:
        return b""

    def step(self, byte: int) -> "list[Reading]":
        return []


Content = String | Quoted | Number | Value
Reading = Tag | Content | Done


class Readings:
    """Says which readings begin at each place in a call."""

    def __init__(self, syntax: ArgumentSyntax, separators: tuple[str, str]) -> None:
        self._syntax = syntax
        self._comma, self._colon = (separator.encode() for separator in separators)

    def at_start(self, cursor: closer.Cursor) -> list[Reading]:
        opened = Json(cursor).plus(b"{")
        assert opened is not None, "arguments are an object"
        end = partial(spelled, b"}", self._syntax.ending, lambda done: [Done(done)])
        readings = self._series(self._syntax.top, self._member, end, opened)
        if self._syntax.no_arguments and end(opened):
            readings.append(Tag(opened, self._syntax.no_arguments, end))
        return readings

    def _series(
        self, style: Style, element: Callable[..., list[Reading]], end: Then, opened: Json
    ) -> list[Reading]:
        """An object's members, or an array's items."""

        def onward(written: Json) -> list[Reading]:
            return [*spelled(self._comma, style.comma, each, written), *end(written)]

        each = partial(element, style, onward)
        return [*each(opened), *end(opened)]

    def _member(self, style: Style, then: Then, due: Json) -> list[Reading]:
        value = partial(spelled, self._colon, style.colon, partial(self._value, style, then))
        return _strings(style.keys, value, due, are_keys=True)

    def _value(self, style: Style, then: Then, due: Json) -> list[Reading]:
        strings = _strings(style.strings, then, due)
        if (nested := self._syntax.nested) is None:
            return [*_between_tags(style, then, due), *strings]
        readings = [*strings, Number(due, then)]
        for literals in style.literals:
            readings += [r for word in literals for r in spelled(word, literals[word], then, due)]
        for opens, element, closes in ((b"{", self._member, b"}"), (b"[", self._value, b"]")):
            end = partial(spelled, closes, closes, then)
            readings += spelled(opens, opens, partial(self._series, nested, element, end), due)
        return readings


def spelled(meaning: bytes, text: bytes, then: Then, written: Json) -> list[Reading]:
    """`text`, if the JSON that it stands for is legal."""
    if (fed := written.plus(meaning)) is None:
        return []
    return [Tag(fed, text, then, origin=written.cursor)] if text else then(fed)


def _strings(
    quotes: tuple[Quote, ...], then: Then, due: Json, are_keys: bool = False
) -> list[Reading]:
    def inside(quote: Quote, opened: Json) -> list[Reading]:
        if quote.escapes:
            return Quoted(opened, quote, then).or_its_end()
        barred = BEGINS_NO_KEY * (are_keys and not quote.opener)
        return String(opened, quote.closer, then, begins_no_key=barred).or_its_end()

    if (opened := due.plus(b'"')) is None:
        return []
    if not quotes[0].opener:
        return inside(quotes[0], opened)
    return [Tag(opened, q.opener, partial(inside, q), origin=due.cursor, quote=q) for q in quotes]


def _between_tags(style: Style, then: Then, due: Json) -> list[Reading]:
    """A value that is not a string."""
    terminator = style.others.closer

    def inside(first: bytes, written: Json) -> list[Reading]:
        readings: list[Reading] = [Value(written, terminator, then, first)]
        if len(written.cursor.legal_bytes()) > 1:
            readings += [
                Tag(fed, text, lambda fed: [_terminator(fed, terminator, then)])
                for literals in style.literals
                for word, text in literals.items()
                if literals != JSON_LITERALS and word[:1] in first and (fed := written.plus(word))
            ]
        return readings

    if first := style.openers.get(b""):
        return inside(first, due)
    legal = set(due.cursor.legal_bytes())
    return [
        Tag(due, opener, partial(inside, first), origin=due.cursor)
        for opener, first in style.openers.items()
        if legal.intersection(first)
    ]


def _terminator(written: Json, text: bytes, then: Then) -> Tag:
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
