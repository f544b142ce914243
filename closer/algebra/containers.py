"""Facets of objects and arrays.

They name their members' schemas and do not expand them, which is what lets a schema recurse. A
*literal* is a subschema's number, negative for its complement; a *term* is a conjunction of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from closer.algebra.scalars import Strings, tighter

Term = frozenset[int]

TRUE, FALSE = 1, -1
ANYTHING: Term = frozenset()


class Members(NamedTuple):
    """An object's members with a key in `keys`, and a literal for their values."""

    keys: Strings
    literal: int


class Count(NamedTuple):
    """From index `start` on, `least` to `most` of an array's items fit `literal`."""

    start: int
    literal: int
    least: int
    most: int | None


class Offer(NamedTuple):
    """A key that is named for an object, though not by the keywords that hold."""

    name: str
    term: Term = ANYTHING  # What it is declared as, where it is named.


class Mentions(NamedTuple):
    """What the keywords that hold said about an object's keys. It constrains no value by itself.

    `names`, `patterns` and `everything` are the keys evaluated, for `unevaluatedProperties`.
    The rest decide which keys generation keeps to. `blank` stands for empty `properties`.
    """

    names: frozenset[str] = frozenset()
    patterns: frozenset[Strings] = frozenset()
    everything: bool = False
    declares: bool = False
    blank: bool = False
    invites: bool = False
    offers: frozenset[Offer] = frozenset()

    def merge(self, other: "Mentions") -> "Mentions":
        return Mentions(
            self.names | other.names,
            self.patterns | other.patterns,
            self.everything or other.everything,
            self.declares or other.declares,
            self.blank or other.blank,
            self.invites or other.invites,
            self.offers | other.offers,
        )


@dataclass(frozen=True)
class Objects:
    named: frozenset[tuple[str, int]] = frozenset()
    required: frozenset[str] = frozenset()
    every: tuple[Members, ...] = ()
    some: tuple[Members, ...] = ()  # Each needs a witness.
    least: int = 0
    most: int | None = None
    mentions: Mentions = Mentions()  # noqa: RUF009

    @cached_property
    def literals(self) -> dict[str, list[int]]:
        by_name: dict[str, list[int]] = {}
        for name, literal in self.named:
            by_name.setdefault(name, []).append(literal)
        return by_name

    def meet(self, other: "Objects") -> "Objects | None":
        named, required = self.named | other.named, self.required | other.required
        least, most = max(self.least, other.least), tighter(self.most, other.most)
        if most is not None and max(least, len(required)) > most:
            return None
        return Objects(
            named,
            required,
            tuple(dict.fromkeys(self.every + other.every)),
            tuple(dict.fromkeys(self.some + other.some)),
            least,
            most,
            self.mentions.merge(other.mentions),
        )

    def covers(self, other: "Objects") -> bool:
        """Does `other` only add constraints, so that a union holding this one has no use for it?"""
        return (
            self.required <= other.required
            and self.named <= other.named
            and (self.least, self.most, self.mentions) == (other.least, other.most, other.mentions)
            and {*self.every} <= {*other.every}
            and {*self.some} <= {*other.some}
            # Requiring a key also declares it, for generation.
            and (
                other.required - self.required <= self.mentions.names
                or not (self.mentions.declares or self.mentions.blank)
            )
        )

    def complement(self) -> Iterator["Objects"]:
        for name in sorted(self.required):
            yield Objects(named=frozenset({(name, FALSE)}))
        for name, literal in sorted(self.named):
            if literal != TRUE:
                yield Objects(frozenset({(name, -literal)}), required=frozenset({name}))
        yield from (Objects(some=(Members(keys, -literal),)) for keys, literal in self.every)
        yield from (Objects(every=(Members(keys, -literal),)) for keys, literal in self.some)
        if self.least:
            yield Objects(most=self.least - 1)
        if self.most is not None:
            yield Objects(least=self.most + 1)


@dataclass(frozen=True)
class Arrays:
    prefix: tuple[Term, ...] = ()
    rest: Term = ANYTHING
    least: int = 0
    most: int | None = None
    counts: tuple[Count, ...] = ()
    unique: bool | None = None  # False: some item must repeat.
    # For `unevaluatedItems`: how many leading items were evaluated (None for all), and the
    # `contains` literals that evaluated others.
    evaluated: int | None = 0
    contained: frozenset[int] = frozenset()

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def meet(self, other: "Arrays") -> "Arrays | None":
        least, most = max(self.least, other.least), tighter(self.most, other.most)
        if (most is not None and least > most) or {self.unique, other.unique} == {True, False}:
            return None
        pairs = zip_longest(self.prefix, other.prefix)
        return Arrays(
            tuple(self.item(index) | other.item(index) for index, _ in enumerate(pairs)),
            self.rest | other.rest,
            least,
            most,
            tuple(dict.fromkeys(self.counts + other.counts)),
            other.unique if self.unique is None else self.unique,
            None
            if self.evaluated is None or other.evaluated is None
            else max(self.evaluated, other.evaluated),
            self.contained | other.contained,
        )

    def complement(self) -> Iterator["Arrays"]:
        if self.least:
            yield Arrays(most=self.least - 1)
        if self.most is not None:
            yield Arrays(least=self.most + 1)
        for index, term in enumerate(self.prefix):
            for literal in sorted(term):
                yield Arrays((*[ANYTHING] * index, frozenset({-literal})), least=index + 1)
        start = len(self.prefix)
        for literal in sorted(self.rest):
            yield Arrays(least=start + 1, counts=(Count(start, -literal, 1, None),))
        for start, literal, least, most in self.counts:
            if least == 1:
                yield Arrays((ANYTHING,) * start, frozenset({-literal}))
            elif least:
                yield Arrays(counts=(Count(start, literal, 0, least - 1),))
            if most is not None:
                yield Arrays(counts=(Count(start, literal, most + 1, None),))
        if self.unique:
            yield Arrays(least=2, unique=False)
        elif self.unique is not None:
            yield Arrays(unique=True)
