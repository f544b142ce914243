"""Sets of numbers, in exact arithmetic."""

import math
import sys
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

Exact = int | Fraction

# A double holds this many significant digits faithfully, and needs at most two more to be named.
FAITHFUL_DIGITS = 15
DOUBLE_DIGITS = 17


class Bound(NamedTuple):
    value: int | float
    open: bool = False


class Grid(NamedTuple):
    """The multiples of `step` from `low` to `high` that are multiples of none of `skips`."""

    low: Exact
    high: Exact
    step: Exact | None
    skips: tuple[Exact, ...]

    def mirrored(self) -> "Grid":
        return self._replace(low=-self.high, high=-self.low)

    def holds(self, value: Exact) -> bool:
        return (
            self.low <= value <= self.high
            and (self.step is None or value % self.step == 0)
            and all(value % skip for skip in self.skips)
        )

    def members(self, start: Exact, stop: Exact, unit: Exact) -> Iterator[Exact]:
        """Those from `start` up to but excluding `stop` that are multiples of `unit`."""
        if self.step is not None:
            unit = common_multiple(unit, self.step)
        if any(unit % skip == 0 for skip in self.skips):
            return
        first = -(-max(start, self.low) // unit)
        last = min(-(-stop // unit) - 1, self.high // unit)
        for multiple in range(first, last + 1):
            value = multiple * unit
            if all(value % skip for skip in self.skips):
                yield value


def exact(number: int | float) -> Exact:
    """The decimal that the schema's author wrote, not the double nearest to it."""
    return number if isinstance(number, int) else _simplest(Fraction(repr(number)))


def common_multiple(left: Exact, right: Exact) -> Exact:
    numerator = math.lcm(left.numerator, right.numerator)
    denominator = math.gcd(left.denominator, right.denominator)
    return numerator if denominator == 1 else Fraction(numerator, denominator)


@lru_cache(maxsize=2048)
def power(exponent: int) -> Exact:
    return int(10**exponent) if exponent >= 0 else Fraction(1, 10**-exponent)


def magnitude(value: Exact) -> int:
    """The `m` for which 10^(m-1) <= value < 10^m."""
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess + (value >= power(guess))


def least_integer(bound: Bound | None) -> int:
    """The first integer that a lower bound admits, read as a decimal or as a double."""
    if bound is None:
        return 1 - _LARGEST
    edge = max(exact(bound.value), Fraction(bound.value))
    return max(1 - _LARGEST, math.floor(edge) + 1 if bound.open else math.ceil(edge))


def least_decimal(bound: Bound | None) -> Exact:
    """The first decimal that a lower bound admits even after a parser has rounded it."""
    if bound is None or bound.value <= -sys.float_info.max:
        return -_LARGEST_DOUBLE
    if bound.value >= sys.float_info.max:
        return _LARGEST_DOUBLE + (bound.open or bound.value > sys.float_info.max)
    double = float(bound.value)
    if bound.open or double < bound.value or exact(double) < exact(bound.value):
        double = math.nextafter(double, math.inf)
    return exact(double)


def _simplest(value: Fraction) -> Exact:
    return value.numerator if value.denominator == 1 else value


_LARGEST_DOUBLE = int(exact(sys.float_info.max))
_LARGEST = _LARGEST_DOUBLE + 1
