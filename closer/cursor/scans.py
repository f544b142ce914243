"""Progress through one scalar or key under one rule. A scan is immutable and can always finish."""

import json
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import Any

from closer.numbers.numerals import Numerals, Range, numerals
from closer.rules import NumberRule, ScalarRule, StringRule, WordRule
from closer.strings import charset, spelling
from closer.strings.language import NEVER, PLENTY, Language
from closer.strings.spelling import BACKSLASH, QUOTE

BYTE = [bytes([byte]) for byte in range(256)]

# Bytes so far, newest last. Appending shares what came before, so copies cost nothing.
Rope = tuple[Any, bytes] | None


def unroll(rope: Rope) -> bytes:
    chunks = []
    while rope is not None:
        rope, chunk = rope
        chunks.append(chunk)
    return b"".join(reversed(chunks))


def bytes_in(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Scan(ABC):
    __slots__ = ()

    @abstractmethod
    def step(self, byte: int) -> "Scan | None": ...

    @abstractmethod
    def mask(self) -> int:
        """A bit for each byte that `step` takes."""

    @abstractmethod
    def endings(self) -> Iterator[bytes]:
        """One way to reach each possible value, shortest first."""

    def run(self, plain: bytes) -> "Scan | None":
        """Step over printable ASCII that holds no quote or backslash."""
        scan: Scan | None = self
        for byte in plain:
            scan = scan and scan.step(byte)
        return scan

    def ending(self) -> bytes:
        return next(self.endings())

    def done(self) -> bool:
        return False

    def open_ended(self) -> bool:
        """Is it free-form, and may it go on?"""
        return self.mask() & ~(1 << QUOTE) != 0

    def variety(self) -> int:
        """A quick lower bound on the number of endings."""
        return 1

    def roomy(self) -> int:
        """Some of the bytes after which plenty of endings remain."""
        return 0


class Choice(Scan):
    """Among sorted words. Those from `first` on that start with `prefix` remain.

    With `escapes`, any escape is read as the usual spelling of its character.
    """

    __slots__ = ("escapes", "first", "pending", "prefix", "words")

    def __init__(
        self,
        words: tuple[bytes, ...],
        escapes: bool,
        first: int = 0,
        prefix: bytes = b"",
        pending: bytes = b"",
    ) -> None:
        self.words = words
        self.escapes = escapes
        self.first = first
        self.prefix = prefix
        self.pending = pending

    def step(self, byte: int) -> Scan | None:
        if self.pending or (byte == BACKSLASH and self.escapes):
            return self._escape(self.pending + BYTE[byte])
        return self._extend(self.prefix + BYTE[byte])

    def run(self, plain: bytes) -> Scan | None:
        return super().run(plain) if self.pending else self._extend(self.prefix + plain)

    def done(self) -> bool:
        return self.words[self.first] == self.prefix

    def open_ended(self) -> bool:
        return False

    def mask(self) -> int:
        if self.pending:
            return spelling.next_bytes(self._next_chars(), self.pending, True)
        words, prefix, mask = self.words, self.prefix, 0
        index, at = self.first + self.done(), len(prefix)
        while index < len(words) and words[index].startswith(prefix):
            byte = words[index][at]
            mask |= 1 << byte
            index = bisect_left(words, prefix + BYTE[byte + 1], index)
        return mask | 1 << BACKSLASH if self.escapes and self._next_chars() else mask

    def endings(self) -> Iterator[bytes]:
        at = len(self.prefix)
        if not self.pending:
            return iter(sorted((word[at:] for word in self._remaining()), key=len))
        endings = []
        reachable = spelling.candidates(self.pending, True)
        for word in self._remaining():
            char = _first_char(word[at:])
            if char is not None and charset.intersect(((char, char),), reachable):
                rest = word[at + len(spelling.usual(char)) :]
                endings.append(spelling.remainder(self.pending, char, True) + rest)
        return iter(sorted(endings, key=len))

    def variety(self) -> int:
        return 1 if self.pending else len(self._remaining())

    def _remaining(self) -> tuple[bytes, ...]:
        return self.words[self.first : bisect_left(self.words, self.prefix + b"\xff", self.first)]

    def _extend(self, prefix: bytes) -> Scan | None:
        words = self.words
        first = bisect_left(words, prefix, self.first)
        if first < len(words) and words[first].startswith(prefix):
            return Choice(words, self.escapes, first, prefix)
        return None

    def _next_chars(self) -> charset.CharSet:
        if not self.prefix.startswith(b'"') or self.done():
            return ()
        chars = {_first_char(word[len(self.prefix) :]) for word in self._remaining()}
        return charset.union((char, char) for char in chars if char is not None)

    def _escape(self, pending: bytes) -> Scan | None:
        if not charset.intersect(self._next_chars(), spelling.candidates(pending, True)):
            return None
        char = spelling.decoded(pending, True)
        if char is None:
            return Choice(self.words, True, self.first, self.prefix, pending)
        return self._extend(self.prefix + spelling.usual(char))


def _first_char(rest: bytes) -> int | None:
    """The character that starts the rest of a word: none at its quote, or inside a character."""
    if rest[0] == QUOTE or 0x80 <= rest[0] < 0xC0:
        return None
    return ord(json.loads(b'"' + rest)[0]) if rest[0] > 0x7F or rest[0] == BACKSLASH else rest[0]


_CLOSED = Choice((b"",), False)


class Text(Scan):
    """Inside a string of some language, with `pending` the start of its next character."""

    __slots__ = ("escapes", "language", "length", "pending", "state")

    def __init__(
        self,
        language: Language,
        escapes: bool,
        state: int = 0,
        length: int = 0,
        pending: bytes = b"",
    ) -> None:
        self.language = language
        self.escapes = escapes
        self.state = state
        self.length = length
        self.pending = pending

    def step(self, byte: int) -> Scan | None:
        language, char = self.language, byte
        if self.pending or byte > 0x7F or byte == BACKSLASH:
            if not self.mask() >> byte & 1:
                return None
            pending = self.pending + BYTE[byte]
            decoded = spelling.decoded(pending, self.escapes)
            if decoded is None:
                return Text(language, self.escapes, self.state, self.length, pending)
            char = decoded
        elif byte == QUOTE:
            return _CLOSED if language.accepts(self.state, self.length) else None
        elif byte < 0x20:
            return None
        return self._after((char,))

    def run(self, plain: bytes) -> Scan | None:
        return super().run(plain) if self.pending else self._after(plain)

    def _after(self, chars: Sequence[int]) -> Scan | None:
        language, state, length = self.language, self.state, self.length + len(chars)
        if not language.bounded and length > language.least:
            length = language.least  # Further counting would tell nothing.
        if language.free:
            if length == self.length and not self.pending:
                return self
            return Text(language, self.escapes, 0, length) if length <= language.most else None
        for char in chars:
            state = language.dfa.step(state, char)
        viable = language.cost(state, length) < NEVER
        return Text(language, self.escapes, state, length) if viable else None

    def mask(self) -> int:
        mask = 0
        for edge in self.language.edges(self.state, self.length):
            mask |= spelling.next_bytes(edge.chars, self.pending, self.escapes)
        closes = not self.pending and self.language.accepts(self.state, self.length)
        return mask | closes << QUOTE

    def open_ended(self) -> bool:
        return bool(self.pending) or super().open_ended()

    def ending(self) -> bytes:
        if self.pending:
            return next(self.endings())
        return self.language.ending(self.state, self.length) + b'"'

    def endings(self) -> Iterator[bytes]:
        for ending in self.language.endings(self.state, self.length, self.pending, self.escapes):
            yield ending + b'"'

    def variety(self) -> int:
        if self.pending and not self.language.free:
            return 1
        return self.language.variety(self.state, self.length + bool(self.pending))

    def roomy(self) -> int:
        mask = 0
        for edge in self.language.edges(self.state, self.length):
            if self.language.variety(edge.target, self.length + 1) >= PLENTY:
                mask |= spelling.next_bytes(edge.chars, self.pending, self.escapes)
        return mask


class Avoiding(Scan):
    """Inside a string that must end as none of `named` or `taken`."""

    __slots__ = ("inner", "named", "taken", "text")

    def __init__(
        self,
        inner: Scan,
        named: Container[str],
        taken: Container[str] = (),
        text: Rope = (None, b'"'),
    ) -> None:
        self.inner = inner
        self.named = named
        self.taken = taken
        self.text = text

    def viable(self) -> bool:
        return self.inner.variety() >= PLENTY or any(True for _ in self.endings())

    def step(self, byte: int) -> Scan | None:
        return self._after(self.inner.step(byte), BYTE[byte])

    def run(self, plain: bytes) -> Scan | None:
        return self._after(self.inner.run(plain), plain)

    def _after(self, inner: Scan | None, text: bytes) -> Scan | None:
        if inner is None:
            return None
        if inner is _CLOSED:
            return inner if self._allows(unroll(self.text) + text) else None
        scan = Avoiding(inner, self.named, self.taken, (self.text, text))
        return scan if inner is self.inner or scan.viable() else None

    def _allows(self, spelled: bytes) -> bool:
        text = spelling.unspell(spelled)
        return text not in self.named and text not in self.taken

    def mask(self) -> int:
        sure = self.inner.roomy()
        return sure | sum(1 << b for b in bytes_in(self.inner.mask() & ~sure) if self.step(b))

    def endings(self) -> Iterator[bytes]:
        text = unroll(self.text)
        return (ending for ending in self.inner.endings() if self._allows(text + ending))

    def open_ended(self) -> bool:
        return self.inner.open_ended()

    def variety(self) -> int:
        return PLENTY if self.inner.variety() >= PLENTY else 1

    def roomy(self) -> int:
        return self.inner.roomy()


class Quoted(Scan):
    """Before a string's opening quote."""

    __slots__ = ("inner",)

    def __init__(self, inner: Scan) -> None:
        self.inner = inner

    def step(self, byte: int) -> Scan | None:
        return self.inner if byte == QUOTE else None

    def mask(self) -> int:
        return 1 << QUOTE

    def open_ended(self) -> bool:
        return True

    def ending(self) -> bytes:
        return b'"' + self.inner.ending()

    def endings(self) -> Iterator[bytes]:
        return (b'"' + ending for ending in self.inner.endings())

    def variety(self) -> int:
        return self.inner.variety()


class Numeral(Scan):
    __slots__ = ("numerals", "text")

    def __init__(self, numerals: Numerals, text: str = "") -> None:
        self.numerals = numerals
        self.text = text

    def step(self, byte: int) -> Scan | None:
        if byte not in b"0123456789.-+eE":
            return None
        text = self.text + chr(byte)
        return Numeral(self.numerals, text) if self.numerals.viable(text) else None

    def done(self) -> bool:
        return self.numerals.complete(self.text)

    def mask(self) -> int:
        return self.numerals.next_bytes(self.text)

    def ending(self) -> bytes:
        return self.numerals.ending(self.text).encode()

    def endings(self) -> Iterator[bytes]:
        return (ending.encode() for ending in self.numerals.endings(self.text))

    def variety(self) -> int:
        return self.numerals.variety(self.text)


class AnyNumeral(Scan):
    """Inside one of several listed numbers, in any spelling."""

    __slots__ = ("scans",)

    def __init__(self, scans: Sequence[Scan]) -> None:
        self.scans = scans

    def step(self, byte: int) -> Scan | None:
        scans = [moved for scan in self.scans if (moved := scan.step(byte))]
        return AnyNumeral(scans) if scans else None

    def done(self) -> bool:
        return any(scan.done() for scan in self.scans)

    def open_ended(self) -> bool:
        return False

    def mask(self) -> int:
        return reduce(or_, (scan.mask() for scan in self.scans))

    def endings(self) -> Iterator[bytes]:
        return iter(sorted((scan.ending() for scan in self.scans), key=len))

    def variety(self) -> int:
        return len(self.scans)


def start(rule: ScalarRule, generated: bool) -> Scan | None:
    """The scan before a scalar's first byte, unless no value fits the rule."""
    if isinstance(rule, WordRule):
        return Choice(rule.words, not generated)
    if isinstance(rule, StringRule):
        return start_string(rule.language, generated, rule.excluded)
    if isinstance(rule, NumberRule):
        return _start_number(rule.range, generated)
    if generated:
        return Choice(rule.words, False)
    scans = [scan for point in rule.points if (scan := _start_number(point, False))]
    return AnyNumeral(scans) if scans else None


def _start_number(allowed: Range, generated: bool) -> Scan | None:
    numbers = numerals(allowed, generated)
    return Numeral(numbers) if numbers.viable("") else None


def start_string(
    language: Language, generated: bool, named: Container[str], taken: Container[str] = ()
) -> Scan | None:
    if language.cost(0, 0) >= NEVER:
        return None
    text = Text(language, escapes=language.free or not generated)
    if not named and not taken:
        return Quoted(text)
    avoiding = Avoiding(text, named, taken)
    return Quoted(avoiding) if avoiding.viable() else None
