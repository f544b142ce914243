"""Describes arguments that are not JSON by their lexemes, and writes JSON in them.

Tags, DSML, Gemma's notation and Python's calls differ only in what stands around keys and strings,
and between them. So one description drives the writer, the reader and the engine's masks.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

_LEXEME = re.compile(rb'(")((?:[^"\\]+|\\[^u]|\\u.{4})*)("?)|([{[])|([}\]])|(,)|(:)|[^"{}[\],:]+')
_ESCAPE = re.compile(rb"\\[^u]|\\u.{4}")
_ESCAPE_OR_APOSTROPHE = re.compile(rb"\\.|'")

JSON_LITERALS = {word: word for word in (b"true", b"false", b"null")}
TYPE = "{type}"
_FIRST_BYTES = {
    b"number": b"-0123456789",
    b"boolean": b"tf",
    b"null": b"n",
    b"object": b"{",
    b"array": b"[",
}
PYTHON_LITERALS = {b"true": b"True", b"false": b"False", b"null": b"None"}


class Quote(NamedTuple):
    """What stands around a key or a value."""

    opener: bytes = b""
    closer: bytes = b""
    escapes: Literal["json", "python"] | None = None
    controls: bytes = b""
    """With escapes, the control characters that need none."""

    def spell(self, content: bytes) -> bytes:
        """`content` is what stands between JSON's quotes."""
        if self.escapes is None:
            return _ESCAPE.sub(_unescape, content)
        if self.escapes == "json":
            return content
        changes = {b"\\/": b"/"} | ({b"'": b"\\'", b'\\"': b'"'} if self.closer == b"'" else {})
        return _ESCAPE_OR_APOSTROPHE.sub(lambda found: changes.get(found[0], found[0]), content)

    def around(self, string: bytes) -> bytes:
        """`string` is JSON, quotes included."""
        return self.opener + self.spell(string[1:-1]) + self.closer


@dataclass(frozen=True)
class Style:
    """The lexemes of an object's members. Of several spellings, the first is the usual one."""

    keys: tuple[Quote, ...]
    strings: tuple[Quote, ...]
    colon: bytes = b""
    comma: bytes = b""
    others: Quote = Quote()  # noqa: RUF009
    """Around a value that is not a string. Its opener may hold `{type}`."""
    literals: tuple[Mapping[bytes, bytes], ...] = (JSON_LITERALS,)

    @cached_property
    def openers(self) -> dict[bytes, bytes]:
        """Each spelling of that opener, with the bytes by which its JSON may begin."""
        openers: dict[bytes, bytes] = {}
        for name, first in _FIRST_BYTES.items():
            opener = self.others.opener.replace(TYPE.encode(), name)
            openers[opener] = openers.get(opener, b"") + first
        return openers

    def opener_of(self, value: bytes) -> bytes:
        return next(opener for opener, first in self.openers.items() if value[:1] in first)

    @classmethod
    def json(cls, separators: tuple[str, str]) -> "Style":
        quotes = (Quote(b'"', b'"', "json"),)
        return cls(quotes, quotes, colon=separators[1].encode(), comma=separators[0].encode())


@dataclass(frozen=True)
class ArgumentSyntax:
    top: Style
    """Of the arguments themselves, whose brackets belong to the call's framing."""
    nested: Style | None
    """Inside an object or an array. None if those are JSON."""
    lead: bytes
    """What follows the tool's name."""
    ending: bytes
    """What follows the last argument, up to the end of the call."""
    no_arguments: bytes = b""
    """What may stand ahead of `ending` in a call that has none."""
    sorted_keys: bool = False
    """Whether keys usually come in alphabetical order, and not as they were declared."""

    def write(self, arguments: bytes, quote: Quote | None = None) -> bytes:
        """Without `ending`. What a prefix gives is a prefix of what the whole gives.

        `quote` takes the place of the usual one, wherever it may."""
        return b"".join(self._pieces(arguments, quote))

    def _pieces(self, arguments: bytes, preferred: Quote | None) -> Iterator[bytes]:
        top, brackets = self.top, list[bytes]()
        in_key = in_other = False
        for lexeme in _LEXEME.finditer(arguments):
            opened, content, closed, opens, closes, comma, colon = lexeme.groups()
            depth, word = len(brackets), lexeme[0].strip()
            style = top if depth <= 1 else self.nested
            if depth == 1 and word and not (opened or colon):
                ends = bool(comma or closes)
                yield top.others.closer * in_other if ends else top.opener_of(word)
                in_other = not ends
            if style is None:
                yield lexeme[0]
            elif opened:
                quotes = style.keys if in_key else style.strings
                quote = preferred if preferred and preferred in quotes else quotes[0]
                yield quote.opener + quote.spell(content) + quote.closer * len(closed)
            elif comma or colon:
                yield style.comma if comma else style.colon
            elif opens or closes:
                yield word * (depth > bool(closes))
            else:
                literals = style.literals[0].items()
                yield next((text[: len(word)] for w, text in literals if w.startswith(word)), word)
            if opened and not closed:
                return
            brackets = [*brackets, opens] if opens else brackets[:-1] if closes else brackets
            if opens or comma or colon:
                in_key = not colon and brackets[-1] == b"{"


@dataclass(frozen=True)
class ElementSyntax(ArgumentSyntax):
    """Each value is an element that is named after its key, or `item` in an array."""

    item: bytes = b"item"

    def opening(self, name: bytes) -> bytes:
        return self.top.keys[0].opener + name + self.top.keys[0].closer

    def closing(self, name: bytes) -> bytes:
        return self.opening(b"/" + name)

    def _pieces(self, arguments: bytes, preferred: Quote | None) -> Iterator[bytes]:
        key, brackets, names = self.top.keys[0], list[bytes](), list[bytes]()
        for lexeme in _LEXEME.finditer(arguments):
            opened, content, closed, opens, closes, comma, colon = lexeme.groups()
            if colon or not (word := lexeme[0].strip()):
                continue
            inside = len(names) == len(brackets)
            if comma or closes:
                if inside:  # Only now is a number whole.
                    yield self.closing(names.pop())
                if closes and brackets.pop() and names:
                    yield self.closing(names.pop())
                continue
            if not inside and brackets[-1] == b"{":
                names.append(key.spell(content))
                yield key.opener + names[-1] + key.closer * len(closed)
            else:
                if not inside:
                    names.append(self.item)
                    yield self.opening(self.item)
                brackets += [opens] * bool(opens)
                yield key.spell(content) if opened else b"" if opens else word
                if closed:
                    yield self.closing(names.pop())
            if opened and not closed:
                return


def _unescape(escape: re.Match[bytes]) -> bytes:
    return str(json.loads(b'"%s"' % escape[0])).encode()
