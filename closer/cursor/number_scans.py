"""Scans of numbers."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from closer import work
from closer.cursor.scans import Scan
from closer.numbers.numerals import Numerals, Range, numerals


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
        work.spend(4 * len(self.scans))
        scans = [moved for scan in self.scans if (moved := scan.step(byte))]
        return AnyNumeral(scans) if scans else None

    def done(self) -> bool:
        return any(scan.done() for scan in self.scans)

    def open_ended(self) -> bool:
        return False

    def mask(self) -> int:
        return reduce(or_, (scan.mask() for scan in self.scans))

    def endings(self) -> Iterator[bytes]:
        work.spend(4 * len(self.scans))
        return iter(sorted((scan.ending() for scan in self.scans), key=len))

    def variety(self) -> int:
        return len(self.scans)


def start_number(allowed: Range, generated: bool) -> Scan | None:
    numbers = numerals(allowed, generated)
    return Numeral(numbers) if numbers.viable("") else None
