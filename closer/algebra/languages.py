"""Turns string facets into automata."""

from functools import cache

from closer.algebra.scalars import Strings, tighter
from closer.limits import Budget
from closer.strings.dfa import EVERYTHING, Dfa, product
from closer.strings.language import NEVER, Language
from closer.strings.pattern import automaton

_FREE = Language(EVERYTHING)


class Languages:
    """One compile's automata. Each is charged to its budget once.

    Where a format is not exact, `surely` picks the strings that are surely in a facet, which are
    the ones to write, over those that possibly are, which are the ones to reason about.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._automaton = cache(automaton)  # The shared cache may drop one, or have no room for it.
        self._known: dict[tuple[object, ...], Language] = {}
        self._charged: set[Dfa] = set()

    def of(self, facet: Strings, *, surely: bool) -> Language:
        """The language of a facet's patterns and lengths."""
        if not facet.patterns and not facet.least and facet.most is None:
            return _FREE
        key = (facet.patterns, facet.least, facet.most, surely)
        if key not in self._known:
            dfa, most, matched = EVERYTHING, facet.most, []
            for pattern, matching in sorted(facet.patterns, key=lambda p: (not p[1], p[0].sure)):
                source = pattern.sure if matching == surely else pattern.possible
                if matching and surely:
                    most = tighter(most, pattern.longest)
                    matched.append(source)
                elif not (matching or surely) and pattern.longest is not None:
                    continue  # Past its length limit, even a sure match may be no member.
                dfa = self._product(dfa, self._automaton(source), matching)
            language = self._known[key] = Language(dfa, facet.least, most, tuple(matched))
            self._budget.spend(10 + language.size, "")
        return self._known[key]

    def holds(self, facet: Strings, text: str, *, surely: bool) -> bool:
        if text in facet.excluded or (facet.listed is not None and text not in facet.listed):
            return False
        if not facet.least <= len(text) <= (NEVER if facet.most is None else facet.most):
            return False
        for pattern, matching in facet.patterns:
            self._budget.spend(2 + len(text) // 3, "")
            if matching == surely:
                fits = len(text) <= (pattern.longest or NEVER) and self._automaton(
                    pattern.sure
                ).matches(text)
            else:
                fits = self._automaton(pattern.possible).matches(text)
            if fits != matching:
                return False
        return True

    def empty(self, facet: Strings) -> bool:
        """Is the facet surely empty?"""
        if facet.listed is not None:
            return not any(self.holds(facet, text, surely=False) for text in sorted(facet.listed))
        return self.of(facet, surely=False).cost(0, 0) >= NEVER

    def _product(self, left: Dfa, right: Dfa, matching: bool) -> Dfa:
        dfa = product(left, right, matching=matching)
        # The reader has paid for a schema's own patterns, and each format is built only once.
        if dfa is not right and dfa not in self._charged:
            self._charged.add(dfa)
            self._budget.spend(dfa.cost, "")
        return dfa
