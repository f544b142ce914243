"""Grammar rules for generated numerals: exact on bounds and digit limits, loose on multiples."""

import math
from collections.abc import Iterator
from functools import lru_cache

from closer.numbers.grid import Exact, power
from closer.numbers.numerals import GENERATED_EXPONENT_DIGITS, Numerals
from grammar_service.ebnf.grammar import Grammar, sequence

_EXPONENT = f"[eE] [+-]? [0-9]{{1,{GENERATED_EXPONENT_DIGITS}}}"


def number(grammar: Grammar, numerals: Numerals) -> str:
    rules, start = _number_rules(numerals)
    grammar.include(rules)
    return start


@lru_cache(maxsize=256)
def _number_rules(numerals: Numerals) -> tuple[Grammar, str]:
    grammar = Grammar()
    writer = _Digits(grammar, numerals)
    grids = (
        [numerals.integers] if numerals.integers_only else [numerals.integers, numerals.decimals]
    )
    low, high = min(grid.low for grid in grids), max(grid.high for grid in grids)
    alternatives = list(writer.between(max(low, 0), high))
    # Zero has no sign, so negative numbers start at the last decimal place.
    nearest = max(-high, power(-writer.places))
    alternatives += [f'"-" {unsigned}' for unsigned in writer.between(nearest, -low)]
    return grammar, grammar.choice(alternatives)


class _Digits:
    """Spells ranges digit by digit. A bound is a string of digits, without its point."""

    def __init__(self, grammar: Grammar, numerals: Numerals) -> None:
        self._grammar = grammar
        self._numerals = numerals
        self._written = 0 if numerals.integers_only else numerals.fraction_digits
        step = numerals.decimals.step
        # Past a step's last decimal place there can only be zeros.
        enough = (n for n in range(self._written) if step and step % power(-n) == 0)
        self.places = next(enough, self._written)
        # By how many of its digits are written, the optional rest of a fraction.
        self._fractions = [""] * (self._written + 1)
        for done in reversed(range(self._written)):
            digit = "[0-9]" if done < self.places else '"0"'
            more = sequence('"."' if done == 0 else "", digit, self._fractions[done + 1])
            self._fractions[done] = grammar.choice(['""', more])

    def between(self, low: Exact, high: Exact) -> Iterator[str]:
        """Alternatives for the unsigned numerals from `low` to `high`."""
        scale = 10**self.places
        first, last = math.ceil(low * scale), math.floor(high * scale)
        unbounded = []
        for width in range(1, self._numerals.whole_digits + 1):
            least, most = (width > 1) * 10 ** (width - 1) * scale, 10**width * scale - 1
            start, stop = max(first, least), min(last, most)
            if width > 1 and (start, stop) == (least, most):
                unbounded.append(width - 1)
            elif width > 1:
                yield from self._span(start, stop, width, self._numerals.scale_free)
            else:
                yield from self._span(start, min(stop, scale - 1), 1, self._numerals.scale_free)
                yield from self._span(max(start, scale), stop, 1, not self._numerals.integers_only)
        if unbounded:
            digits = self._any_digits(unbounded[0], unbounded[-1])
            yield sequence(
                "[1-9]", digits, self._fractions[0], self._exponent(self._numerals.scale_free)
            )

    def _span(self, start: int, stop: int, width: int, exponent: bool) -> Iterator[str]:
        if start <= stop:
            low, high = (str(bound).zfill(width + self.places) for bound in (start, stop))
            exponent = exponent and not self._numerals.integers_only
            yield sequence(self._bounded(low, high, width), self._exponent(exponent))

    def _bounded(self, low: str, high: str, point: int) -> str:
        """The digits from `low` to `high`. The point is `point` digits ahead, or behind."""
        # Walk from the last digit back, keeping an expression for what follows when the digits so
        # far have matched the low bound, the high bound, or both.
        on_low = on_high = on_both = self._free(point - len(low))
        for at in reversed(range(len(low))):
            a, b, left = int(low[at]), int(high[at]), point - at
            free = self._free(left - 1)
            may_stop = not low[at:].strip("0")
            apart = [(a, a, on_low), (a + 1, b - 1, free), (b, b, on_high)]
            on_both = self._digit([(a, a, on_both)] if a == b else apart, left, may_stop)
            on_low = self._digit([(a, a, on_low), (a + 1, 9, free)], left, may_stop)
            on_high = self._digit([(0, b - 1, free), (b, b, on_high)], left, True)
            if may_stop:
                on_low = self._free(left)
            if not high[at:].strip("9"):
                on_high = self._free(left)
                on_both = on_high if may_stop else on_both
        return on_both

    def _digit(self, spans: list[tuple[int, int, str]], left: int, may_stop: bool) -> str:
        point = '"."' if left == 0 else ""
        alternatives = [sequence(point, f"[{a}-{b}]", rest) for a, b, rest in spans if a <= b]
        return self._grammar.choice([*alternatives, *['""'] * (may_stop and left <= 0)])

    def _free(self, left: int) -> str:
        """Any digits, with the point `left` digits ahead."""
        return sequence(
            self._any_digits(left, left) if left > 0 else "", self._fractions[max(-left, 0)]
        )

    def _any_digits(self, least: int, most: int) -> str:
        rest = ""
        for count in reversed(range(most)):
            rest = self._grammar.choice([sequence("[0-9]", rest), *['""'] * (count >= least)])
        return rest

    def _exponent(self, allowed: bool) -> str:
        allowed = allowed and not self._numerals.integers_only
        return self._grammar.choice(['""', _EXPONENT]) if allowed else ""
