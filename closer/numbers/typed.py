"""The part of a numeral that has been typed, and the ways to go on from it."""

import re
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from closer.numbers.grid import Exact, power

_PREFIX = re.compile(r"(-?)(?:(0|[1-9][0-9]*)(?:\.([0-9]*))?(?:(?<=[0-9])[eE]([+-]?[0-9]{0,3}))?)?")


class Typed(NamedTuple):
    """`fraction` and `exponent` are None until their point or their `e` is typed.

    A value's *magnitude*, or size, is the `m` for which it is 0.d... times 10^m.
    """

    sign: str
    whole: str
    fraction: str | None
    exponent: str | None

    @classmethod
    def parse(cls, text: str) -> "Typed | None":
        match = _PREFIX.fullmatch(text)
        return match and cls(match[1], match[2] or "", match[3], match[4])

    @property
    def mantissa(self) -> str:
        return self.whole + ("" if self.fraction is None else "." + self.fraction)

    @property
    def digits(self) -> str:
        """The significant ones."""
        return (self.whole + (self.fraction or "")).lstrip("0")

    @property
    def magnitude(self) -> int:
        """Of the significant digits so far or, before any, of the next one."""
        if self.whole != "0":
            return len(self.whole) or 1
        return len(self.digits) - len(self.fraction or "")

    @property
    def point_is_fixed(self) -> bool:
        return self.whole == "0" or self.fraction is not None

    def cell(self, size: int) -> tuple[Exact, Exact]:
        """The span of the unsigned values of one magnitude that start with the digits so far."""
        digits = self.digits
        if not digits:
            return power(size - 1), power(size)
        unit = power(size - len(digits))
        return int(digits) * unit, (int(digits) + 1) * unit

    def suffix(self, digits: str, size: int, *, exponent: bool) -> str:
        """The shortest way on to 0.`digits` times 10^`size`, with or without an exponent."""
        whole = digits[:size].ljust(size, "0") if size > 0 else "0"
        fraction = "0" * -size + digits[max(size, 0) :]
        if self.fraction == "":
            fraction = fraction or "0"
        plain = f"{whole}.{fraction}" if fraction else whole
        numerals = [plain] if plain.startswith(self.mantissa) else []
        more = digits[len(self.digits) :]
        if exponent and self.point_is_fixed:
            fraction = (self.fraction or "") + more or "0"
            numerals.append(f"{self.whole}.{fraction}e{size - self.magnitude}")
        elif exponent:
            numerals.append(f"{self.whole}{more}e{size - len(digits)}")
        return min(numerals, key=len)[len(self.mantissa) :]


@lru_cache(maxsize=64)
def exponent_endings(begun: str, most_digits: int) -> list[tuple[str, int]]:
    """Each way to finish an exponent, shortest first, and the exponent that it makes."""
    suffixes = [
        sign + "".join(digits)
        for size in range(most_digits - len(begun.lstrip("+-")) + 1)
        for sign in (("",) if begun else ("", "-"))
        for digits in product("0123456789", repeat=size)
    ]
    return [(s, int(begun + s)) for s in sorted(suffixes, key=len) if (begun + s)[-1:].isdigit()]
