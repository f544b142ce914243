"""Summaries of timings and of rates."""

import math
import statistics
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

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

    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest at 0% and 100%."""
        if not self.count:
            return 0.0, 1.0
        z2 = _Z_95**2
        centre = self.hits + z2 / 2
        reach = _Z_95 * math.sqrt(self.hits * (self.count - self.hits) / self.count + z2 / 4)
        total = self.count + z2
        return max(0.0, (centre - reach) / total), min(1.0, (centre + reach) / total)


def share(pairs: Iterable[tuple[int | None, int | None]]) -> float | None:
    """The parts' sum over the wholes' sum, of the pairs in which both are known."""
    known = [(part, whole) for part, whole in pairs if part is not None and whole]
    return sum(part for part, _ in known) / sum(whole for _, whole in known) if known else None
