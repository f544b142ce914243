"""Facets of the scalar types.

A facet is a set of values of one type, described with no `anyOf`, `not` or reference at its top.
`meet` intersects two of a kind, and `complement` lists facets that cover the rest of the type.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from closer.numbers.grid import Bound, Exact, common_multiple, exact
from closer.numbers.numerals import Range
from closer.strings.formats import Pattern


def tighter(left: int | None, right: int | None) -> int | None:
    """The lower of two upper limits, either of which may be missing."""
    return right if left is None else left if right is None else min(left, right)


@dataclass(frozen=True)
class Literals:
    """Some of `null`, `true` and `false`."""

    words: frozenset[bytes] = frozenset({b"null", b"true", b"false"})

    def meet(self, other: "Literals") -> "Literals | None":
        words = self.words & other.words
        return Literals(words) if words else None

    def complement(self) -> Iterator["Literals"]:
        if words := Literals().words - self.words:
            yield Literals(words)


@dataclass(frozen=True)
class Strings:
    listed: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    patterns: frozenset[tuple[Pattern, bool]] = frozenset()  # Each must match, or must not.
    least: int = 0
    most: int | None = None

    def meet(self, other: "Strings") -> "Strings | None":
        listed, excluded = self.listed, self.excluded | other.excluded
        if other.listed is not None:
            listed = other.listed if listed is None else listed & other.listed
        if listed is not None:
            listed, excluded = listed - excluded, frozenset()
        least, most = max(self.least, other.least), tighter(self.most, other.most)
        if listed == frozenset() or (most is not None and least > most):
            return None
        return Strings(listed, excluded, self.patterns | other.patterns, least, most)

    def complement(self) -> Iterator["Strings"]:
        if self.listed is not None:
            yield Strings(excluded=self.listed)
        if self.excluded:
            yield Strings(listed=self.excluded)
        for pattern, matching in sorted(self.patterns, key=lambda pair: (pair[0].sure, pair[1])):
            yield Strings(patterns=frozenset({(pattern, not matching)}))
        if self.least:
            yield Strings(most=self.least - 1)
        if self.most is not None:
            yield Strings(least=self.most + 1)


@dataclass(frozen=True)
class Numbers:
    listed: frozenset[int | float] | None = None
    range: Range = Range()  # noqa: RUF009

    def meet(self, other: "Numbers") -> "Numbers | None":
        mine, theirs = self.range, other.range
        lows = [bound for bound in (mine.low, theirs.low) if bound]
        highs = [bound for bound in (mine.high, theirs.high) if bound]
        low = max(lows, default=None)
        high = min(highs, key=lambda bound: (bound.value, not bound.open), default=None)
        if low and high and (low.value, low.open) >= (high.value, not high.open):
            return None
        step = common_multiple(mine.step, theirs.step) if mine.step and theirs.step else None
        step = step or mine.step or theirs.step
        skips = mine.skips | theirs.skips
        if step and any(step % skip == 0 for skip in skips):
            return None
        both = Range(low, high, step, skips, mine.plain or theirs.plain)
        listed = self.listed
        if other.listed is not None:
            listed = other.listed if listed is None else listed & other.listed
        if listed is None:
            return Numbers(None, both)
        listed = frozenset(value for value in listed if _holds(both, value))
        # A listed integer is written as one wherever the schema asks for an integer.
        whole = 1 if step and step.denominator == 1 else None
        return Numbers(listed, Range(step=whole, plain=both.plain)) if listed else None

    def complement(self) -> Iterator["Numbers"]:
        if self.listed is not None:
            edges = [None, *(Bound(value, True) for value in sorted(self.listed)), None]
            yield from (Numbers(None, Range(low, high)) for low, high in pairwise(edges))
            return
        low, high, step, skips, _ = self.range
        if low:
            yield Numbers(None, Range(high=Bound(low.value, not low.open)))
        if high:
            yield Numbers(None, Range(low=Bound(high.value, not high.open)))
        if step:
            yield Numbers(None, Range(skips=frozenset({step})))
        yield from (Numbers(None, Range(step=skip)) for skip in sorted(skips))


def _holds(numbers: Range, value: int | float) -> bool:
    low, high, step, skips, _ = numbers
    if low and (value < low.value or (low.open and value == low.value)):
        return False
    if high and (value > high.value or (high.open and value == high.value)):
        return False
    decimal: Exact = exact(value)
    return (step is None or decimal % step == 0) and all(decimal % skip for skip in skips)
