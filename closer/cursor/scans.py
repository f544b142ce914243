"""Progress through one scalar or key under one rule. A scan is immutable and can always finish."""

import json
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from closer import work
from closer.strings import charset, spelling
from closer.strings.spelling import BACKSLASH, QUOTE

BYTE = [bytes([byte]) for byte in range(256)]

# Bytes so far, newest last. Appending shares what came before, so copies cost nothing.
Rope = tuple[Any, bytes] | None


def unroll(rope: Rope) -> bytes:
    chunks = []
    while rope is not None:
        rope, chunk = rope
        chunks.append(chunk)
    if len(chunks) >= 16:
        work.spend(len(chunks) // 16)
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

    def roomy(self, taken: int) -> int:
        """Some of the bytes after which more than `taken` endings remain."""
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
        return 1 if self.pending else self._stop() - self.first

    def _remaining(self) -> tuple[bytes, ...]:
        words = self.words[self.first : self._stop()]
        work.spend(len(words) // 2)
        return words

    def _stop(self) -> int:
        return bisect_left(self.words, self.prefix + b"\xff", self.first)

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
