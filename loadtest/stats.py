"""Summaries of timings and of rates."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from pydantic import BaseModel

Item = TypeVar("Item")
Key = TypeVar("Key")

_Z_95 = statistics.NormalDist().inv_cdf(0.975)


class Spread(BaseModel, frozen=True):
    count: int
    median: float
    mean: float
    p95: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        """Of the values that were measured; None if none was."""
        known = sorted(value for value in values if value is not None)
        if not known:
            return None
        p95 = statistics.quantiles(known, n=20, method="inclusive")[-1] if known[1:] else known[0]
        return cls(
            count=len(known), median=statistics.median(known), mean=statistics.fmean(known), p95=p95
        )


class Rate(BaseModel, frozen=True):
    hits: int
    count: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Self:
        listed = list(outcomes)
        return cls(hits=sum(listed), count=len(listed))

    @property
    def value(self) -> float | None:
        return self.hits / self.count if self.count else None

    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest at 0% and 100%."""
        if not self.count:
            return 0.0, 1.0
        z2 = _Z_95**2
        centre = self.hits + z2 / 2
        reach = _Z_95 * math.sqrt(self.hits * (self.count - self.hits) / self.count + z2 / 4)
        total = self.count + z2
        return max(0.0, (centre - reach) / total), min(1.0, (centre + reach) / total)


class F1(BaseModel, frozen=True):
    true_positives: int
    false_positives: int
    false_negatives: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> Self:
        """Of pairs of what happened and what should have."""
        seen = Counter(pairs)
        return cls(
            true_positives=seen[True, True],
            false_positives=seen[True, False],
            false_negatives=seen[False, True],
        )

    @property
    def value(self) -> float | None:
        overlap = self._overlap().value
        return None if overlap is None else 2 * overlap / (1 + overlap)

    def interval(self) -> tuple[float, float]:
        """F1 is not a rate, but it rises with one, whose Wilson interval carries over."""
        low, high = (2 * bound / (1 + bound) for bound in self._overlap().interval())
        return low, high

    def _overlap(self) -> Rate:
        mistakes = self.false_positives + self.false_negatives
        return Rate(hits=self.true_positives, count=self.true_positives + mistakes)


class Paired(BaseModel, frozen=True):
    """How often something held in each of two runs of the same cases."""

    both: int
    only_first: int
    only_second: int
    neither: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> Self:
        seen = Counter(pairs)
        return cls(
            both=seen[True, True],
            only_first=seen[True, False],
            only_second=seen[False, True],
            neither=seen[False, False],
        )

    @property
    def count(self) -> int:
        return self.both + self.only_first + self.only_second + self.neither

    @property
    def first(self) -> Rate:
        return Rate(hits=self.both + self.only_first, count=self.count)

    @property
    def second(self) -> Rate:
        return Rate(hits=self.both + self.only_second, count=self.count)

    @property
    def difference(self) -> float:
        """The first rate less the second."""
        return (self.only_first - self.only_second) / (self.count or 1)

    def interval(self) -> tuple[float, float]:
        """The difference's 95% interval, by method 10 of Newcombe (1998), from Wilson's two."""
        (first_low, first_high), (second_low, second_high) = (
            rate.interval() for rate in (self.first, self.second)
        )
        first, second = self.first.value or 0.0, self.second.value or 0.0
        return (
            self.difference - self._reach(first - first_low, second_high - second),
            self.difference + self._reach(first_high - first, second - second_low),
        )

    def _reach(self, one: float, other: float) -> float:
        margins = math.prod(r.hits * (r.count - r.hits) for r in (self.first, self.second))
        excess: float = self.both * self.neither - self.only_first * self.only_second
        if excess > 0:
            excess = max(0, excess - self.count / 2)
        correlation = excess / math.sqrt(margins) if margins else 0.0
        return math.sqrt(max(0, one**2 - 2 * correlation * one * other + other**2))


def share(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """The parts' sum over the wholes' sum, of the pairs in which both are known."""
    known = [(part, whole) for part, whole in pairs if part is not None and whole]
    return sum(part for part, _ in known) / sum(whole for _, whole in known) if known else None


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
