"""The spellings of a set of numbers: which prefixes are viable, and how each can end.

Parsers read a plain integer exactly and anything else as a double. A numeral is legal only if its
value fits the schema both as written and as read.
"""

import heapq
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

from closer import work
from closer.caches import weak_cache
from closer.limits import MAX_GENERATED_DIGITS, MAX_NUMBER_DIGITS
from closer.numbers import grid
from closer.numbers.grid import DOUBLE_DIGITS, FAITHFUL_DIGITS, Bound, Exact, Grid, power
from closer.numbers.typed import Typed, exponent_endings

_ORDINARY = re.compile(
    rf"-?(?:0|[1-9][0-9]{{0,{FAITHFUL_DIGITS - 1}}})(\.[0-9]{{1,{MAX_GENERATED_DIGITS}}})?"
)
_SAME_SHAPE = str.maketrans("23456789", "11111111")
_SMALLEST = grid.exact(math.ulp(0.0))
_SMALLEST_FAITHFUL = power(-307)

GENERATED_EXPONENT_DIGITS = 2

Ending = tuple[str, Exact]


class Range(NamedTuple):
    """What a schema says of a number. `plain` is draft 4's integer, which 1.0 is not."""

    low: Bound | None = None
    high: Bound | None = None
    step: Exact | None = None
    skips: frozenset[Exact] = frozenset()
    plain: bool = False


class Numerals:
    """The numerals for a range.

    Generated numerals are a subset: an integer has no fraction or exponent, digits are few, zero
    has no sign, and an exponent may follow only what would be valid without it. Unless the range
    is `scale_free`, with no bound but zero, that must also have one digit before its point.
    """

    def __init__(self, numbers: Range, generated: bool) -> None:
        low, high, step, skips, plain = numbers
        flipped = high and Bound(-high.value, high.open)
        self.generated = generated
        self.integers_only = plain or (generated and step is not None and step.denominator == 1)
        self.integers = Grid(grid.least_integer(low), -grid.least_integer(flipped), step, (*skips,))
        self.decimals = Grid(grid.least_decimal(low), -grid.least_decimal(flipped), step, (*skips,))
        # Rounding keeps order and wholeness, but not divisibility.
        self._divisible = bool(skips) or step not in (None, 1)
        decimal_step = step is None or step == power(grid.magnitude(step) - 1)
        at_zero = not ((low and low.value) or (high and high.value))
        self._digits_alike = at_zero and decimal_step and not skips
        self.scale_free = at_zero and not step and not skips
        self.whole_digits = self.fraction_digits = MAX_NUMBER_DIGITS
        if generated:
            self.whole_digits = self.fraction_digits = MAX_GENERATED_DIGITS
            if not self.has_members(""):
                self._make_room(numerals(numbers, False))

    def viable(self, text: str) -> bool:
        """Does some numeral start with `text`?"""
        whole = text + "0" if text.endswith(".") else text
        return self._ordinary(whole) or _viable(self, self._shape(text))

    def complete(self, text: str) -> bool:
        return self._ordinary(text) or (
            text[-1:].isdigit() and _ending(self, self._shape(text)) == ""
        )

    def next_bytes(self, text: str) -> int:
        return _next_bytes(self, self._shape(text))

    def ending(self, text: str) -> str:
        """The shortest way to finish a viable `text`."""
        return "" if self._ordinary(text) else _ending(self, text) or ""

    def endings(self, text: str) -> Iterator[str]:
        """One way to reach each value that `text` can still become, shortest first."""
        reached = set()
        for suffix, value in self._by_length(text):
            if value not in reached:
                reached.add(value)
                yield suffix

    def variety(self, text: str) -> int:
        """A quick lower bound on the number of values that `text` can still become."""
        typed = self._parse(text)
        if typed is None or typed.exponent is not None or self.decimals.skips:
            return 1
        low, high, step = self._counted[typed.sign == "-" or (not text and self.integers.high <= 0)]
        if typed.point_is_fixed or high < 1:
            return 1
        top = len(str(high))
        spans = (typed.cell(size) for size in range(max(top - 2, typed.magnitude), top + 1))
        return sum(max((min(b, high) - max(a, low)) // step, 0) for a, b in spans) or 1

    def has_members(self, text: str) -> bool:
        typed = self._parse(text)
        if typed is None:
            return False
        if typed.exponent is not None:
            return any(self._exponents(typed))
        if any(self._zero(typed)):
            return True
        for side, size in self._cells(typed):
            start, stop = side.cell(size)
            for numbers, units in self._lattices(side, size):
                if any(numbers.members(start, stop, power(units[-1]))):
                    return True
        return False

    @cached_property
    def _floats(self) -> tuple[float, float]:
        low, high = self.decimals[:2]
        return (float(low), float(high)) if low <= high else (math.inf, -math.inf)

    @cached_property
    def _counted(self) -> list[tuple[Exact, Exact, Exact]]:
        """For the positive and the negative integers of modest size: the least, most and step."""
        step = grid.common_multiple(1, self.integers.step or 1)
        sides = (self.integers, self.integers.mirrored())
        return [(side.low, min(side.high, power(FAITHFUL_DIGITS) - 1), step) for side in sides]

    def _ordinary(self, text: str) -> bool:
        """A shortcut for the usual case: a numeral that is plainly valid as it stands."""
        match = None if self._divisible else _ORDINARY.fullmatch(text)
        if match is None or (match[1] and self.decimals.step):
            return False
        value, (low, high) = float(text), self._floats
        if value == 0 and text[0] == "-":
            return False
        return low < value < high or (len(text) <= FAITHFUL_DIGITS and low <= value <= high)

    def _shape(self, text: str) -> str:
        """Where one digit is as good as another, all count as 1, so caches stay small."""
        if self._digits_alike and len(text) < 100 and "e" not in text and "E" not in text:
            return text.translate(_SAME_SHAPE)
        return text

    def _make_room(self, unlimited: "Numerals") -> None:
        """Allow as many digits as the range's simplest member needs."""
        for _, value in unlimited._by_length(""):
            self.whole_digits = max(self.whole_digits, len(str(math.trunc(value)).lstrip("-")))
            while value % power(-self.fraction_digits):
                self.fraction_digits += 1
            return

    def _parse(self, text: str) -> Typed | None:
        typed = Typed.parse(text)
        if typed is None:
            return None
        if self.integers_only and (typed.fraction, typed.exponent) != (None, None):
            return None
        if len(typed.whole) > self.whole_digits or len(typed.fraction or "") > self.fraction_digits:
            return None
        if self.generated and typed.exponent is not None:
            scientific = len(typed.whole) == 1 and typed.whole != "0"
            short = len(typed.exponent.lstrip("+-")) <= GENERATED_EXPONENT_DIGITS
            mantissa = typed.sign + typed.mantissa
            if not (short and (scientific or self.scale_free) and self.complete(mantissa)):
                return None
        return typed

    def _by_length(self, text: str) -> Iterator[Ending]:
        typed = self._parse(text)
        if typed is None:
            return
        if typed.exponent is not None:
            yield from self._exponents(typed)
            return
        queue: list[tuple[int, int, Ending, Iterator[Ending]]] = []

        def offer(rank: int, stream: Iterator[Ending]) -> None:
            if ending := next(stream, None):
                heapq.heappush(queue, (len(ending[0]), rank, ending, stream))

        def drain(limit: float) -> Iterator[Ending]:
            while queue and queue[0][0] <= limit:
                _, rank, ending, stream = heapq.heappop(queue)
                yield ending
                offer(rank, stream)

        offer(0, self._zero(typed))
        rank = 0
        for side, size in self._cells(typed):
            # Moving the point takes a digit, or an exponent of about this length.
            distance = abs(size - typed.magnitude)
            yield from drain(min(distance, len(str(distance)) + 1) + (not typed.digits))
            for numbers, units in self._lattices(side, size):
                rank += 1
                offer(rank, self._members(side, size, numbers, units, side.sign[len(typed.sign) :]))
        yield from drain(math.inf)

    def _zero(self, typed: Typed) -> Iterator[Ending]:
        if not typed.digits and self.decimals.holds(0) and not (self.generated and typed.sign):
            yield ("0" if not typed.whole or typed.fraction == "" else ""), 0

    def _cells(self, typed: Typed) -> Iterator[tuple[Typed, int]]:
        """Each sign and magnitude that the number may still take, nearest first."""
        sides = [typed] if typed.sign or typed.whole else [typed, typed._replace(sign="-")]
        windows = [(side, self._reachable(self._windows[side.sign])) for side in sides]
        here = typed.magnitude
        distances = [
            abs(end - here) for _, sizes in windows if sizes for end in (sizes[0], sizes[-1])
        ]
        if not distances:
            return
        inside = any(here in sizes for _, sizes in windows)
        for distance in range(0 if inside else min(distances), max(distances) + 1):
            for side, sizes in windows:
                for size in dict.fromkeys((here + distance, here - distance)):
                    if size in sizes:
                        work.spend(15)
                        yield side, size

    def _reachable(self, sizes: range) -> range:
        """A generated numeral must be valid before any exponent, so its digits limit its size."""
        if not self.generated:
            return sizes
        return range(
            max(sizes.start, 1 - self.fraction_digits), min(sizes.stop, self.whole_digits + 1)
        )

    @cached_property
    def _windows(self) -> dict[str, range]:
        """For each sign, the magnitudes that the bounds leave."""
        windows = {}
        for sign in ("", "-"):
            grids = [g.mirrored() if sign else g for g in (self.integers, self.decimals)]
            floor = _SMALLEST_FAITHFUL if self._divisible else _SMALLEST
            low = max(min(g.low for g in grids), self.decimals.step or floor, floor)
            high = max(g.high for g in grids)
            sizes = (
                range(grid.magnitude(low), grid.magnitude(high) + 1) if low <= high else range(0)
            )
            windows[sign] = sizes
        return windows

    def _lattices(self, typed: Typed, size: int) -> Iterator[tuple[Grid, range]]:
        """The grids that hold a cell's members, each with its last digit's possible places."""
        digits = typed.digits
        coarsest = size - max(len(digits), 1)
        if typed.point_is_fixed:
            in_place = size == typed.magnitude if digits else size <= typed.magnitude
        else:
            in_place = size >= typed.magnitude or not digits
            big = self.integers_only or size > FAITHFUL_DIGITS
            if big and typed.magnitude <= size <= self.whole_digits:
                yield self._signed(self.integers, typed), range(coarsest, -1, -1)
        if self.integers_only or (self._divisible and size > FAITHFUL_DIGITS):
            return
        if self._divisible:
            finest = size - FAITHFUL_DIGITS
            if len(digits.rstrip("0")) > FAITHFUL_DIGITS:
                return
        else:
            finest = size - DOUBLE_DIGITS
        if self.generated:
            if not in_place or not -self.fraction_digits < size <= self.whole_digits:
                return
            finest = max(finest, -self.fraction_digits)
        else:
            used = len(typed.whole if typed.fraction is None else typed.fraction)
            finest = max(finest, size - len(digits) - (MAX_NUMBER_DIGITS - used))
            if finest == size:
                return
        numbers = self._signed(self.decimals, typed)
        yield (
            numbers._replace(low=max(numbers.low, _SMALLEST)),
            range(coarsest, min(finest, coarsest) - 1, -1),
        )

    @staticmethod
    def _signed(numbers: Grid, typed: Typed) -> Grid:
        return numbers.mirrored() if typed.sign else numbers

    def _members(
        self, typed: Typed, size: int, numbers: Grid, units: range, sign: str
    ) -> Iterator[Ending]:
        """A cell's members, fewest digits first. `sign` is the one still to be typed."""
        start, stop = typed.cell(size)
        if not any(numbers.members(start, stop, power(units[-1]))):
            return
        plain_only = self.generated or self.integers_only
        if plain_only and units[0] > 0 >= units[-1]:
            units = units[units[0] :]  # Whole numbers are then all as long, so the least is first.
        for place in units:
            for value in numbers.members(start, stop, power(place)):
                work.spend(20)
                digits = str(value // power(place))
                if place == units[0] or digits[-1] != "0":
                    # What only fits when read exactly must be written as a plain integer.
                    rounds = not self.decimals.holds(-value if typed.sign else value)
                    rounds |= self._divisible and size > FAITHFUL_DIGITS
                    suffix = typed.suffix(digits, size, exponent=not (plain_only or rounds))
                    yield sign + suffix, -value if typed.sign else value

    def _exponents(self, typed: Typed) -> Iterator[Ending]:
        begun = typed.exponent or ""
        mantissa = Fraction(f"{typed.whole}.{typed.fraction or 0}")
        if not mantissa:
            if self.decimals.holds(0):
                yield ("" if begun[-1:].isdigit() else "0"), 0
            return
        if self._divisible and len(typed.digits.rstrip("0")) > FAITHFUL_DIGITS:
            return
        sizes = self._windows[typed.sign]
        for suffix, exponent in exponent_endings(
            begun, GENERATED_EXPONENT_DIGITS if self.generated else 3
        ):
            size = typed.magnitude + exponent
            if size in sizes and not (self._divisible and size > FAITHFUL_DIGITS):
                work.spend(6)
                value = mantissa * power(exponent)
                if value >= _SMALLEST and self._signed(self.decimals, typed).holds(value):
                    yield suffix, -value if typed.sign else value


numerals = lru_cache(maxsize=2048)(Numerals)


@weak_cache(16384)
def _viable(numbers: Numerals, text: str) -> bool:
    return numbers.has_members(text)


@weak_cache(16384)
def _ending(numbers: Numerals, text: str) -> str | None:
    return next(numbers.endings(text), None)


@weak_cache(16384)
def _next_bytes(numbers: Numerals, text: str) -> int:
    return sum(1 << ord(char) for char in "0123456789+-.eE" if numbers.viable(text + char))
