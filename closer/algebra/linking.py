"""Links facets into the graph of nodes and rules that a cursor walks."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from closer.algebra.containers import ANYTHING, FALSE, TRUE, Arrays, Count, Members, Objects, Term
from closer.algebra.expansion import Expansion
from closer.algebra.keywords import Facet
from closer.algebra.scalars import Literals, Numbers, Strings
from closer.errors import InexactError, SchemaError, UnsupportedError
from closer.limits import MAX_ALTERNATIVES, MAX_SMALLEST_BYTES, MAX_WITNESSES
from closer.numbers.grid import Bound
from closer.numbers.numerals import Range
from closer.rules import (
    ArrayRule,
    ListedNumberRule,
    Node,
    NumberRule,
    ObjectRule,
    Option,
    Options,
    Rule,
    StringRule,
    WordRule,
)
from closer.schema.subschema import Subschema
from closer.strings.language import NEVER, Language
from closer.strings.spelling import spell

_BRANCHING = ("oneOf", "not", "if", "anyOf", "allOf")
_SUSPECTS: dict[type, tuple[str, ...]] = {
    Strings: ("pattern", "format", *_BRANCHING),
    Objects: ("patternProperties", "propertyNames", *_BRANCHING),
    Arrays: ("uniqueItems", "contains", *_BRANCHING),
}
_MAX_TALLIES = 2_000
_MAX_PADDING = 32


class Linker:
    """`nodes` holds every node reachable from the terms passed to `link`, parents first."""

    def __init__(self, expansion: Expansion, *, free_form_root: bool) -> None:
        self.expansion = expansion
        self.nodes: dict[Term, Node] = {}
        self._free_form_root = free_form_root
        self._languages = expansion.languages
        self._subschemas = expansion.reader.subschemas
        self._rules: dict[tuple[Facet, bool], tuple[Rule, ...]] = {}
        self._pending: list[Term] = []

    def link(self, root: Term) -> Node:
        node = self._node(root)
        for term in self._pending:
            suspects: tuple[str, ...] = _BRANCHING
            rules: list[Rule] = []
            try:
                for facet in self.expansion.facets(term):
                    suspects = _SUSPECTS.get(type(facet), _BRANCHING)
                    key = (facet, self._keeps_to_declared_keys(facet, at_root=term == root))
                    if key not in self._rules:
                        self._rules[key] = tuple(self._compile(*key, self.nodes[term].pointer))
                    rules += self._rules[key]
            except InexactError as error:
                self.expansion.budget.spend(error.steps, self.nodes[term].pointer)
                raise self._blame(term, suspects, str(error)) from None
            self.nodes[term].rules = tuple(rules)
        return node

    def subschemas_of(self, term: Term) -> list[Subschema]:
        """Those that must hold come first."""
        literals = sorted(term - {TRUE, FALSE}, key=lambda literal: (literal < 0, abs(literal)))
        return [self._subschemas[abs(literal)] for literal in literals]

    def _blame(self, term: Term, suspects: tuple[str, ...], reason: str) -> SchemaError:
        nearby = [near for subschema in self.subschemas_of(term) for near in subschema.in_place()]
        for keyword in suspects:
            for subschema in nearby:
                if keyword in subschema.keywords:
                    return UnsupportedError(subschema.pointer, keyword, f"{keyword} {reason}")
        return SchemaError(self.nodes[term].pointer, "", f"this schema {reason}")

    def _node(self, term: Term) -> Node:
        if term not in self.nodes:
            subschemas = self.subschemas_of(term)
            pointer = subschemas[0].pointer if subschemas else ""
            self.expansion.budget.spend(25, pointer)
            sources = tuple(subschema for subschema in subschemas if subschema.number in term)
            self.nodes[term] = Node(pointer, defaults=tuple(_defaults(sources)), sources=sources)
            self._pending.append(term)
        return self.nodes[term]

    def _keeps_to_declared_keys(self, facet: Facet, at_root: bool) -> bool:
        if not isinstance(facet, Objects) or facet.mentions.invites:
            return False
        # Empty `properties` is how a tool says "no arguments", and how all else says "any keys".
        no_arguments = facet.mentions.blank and at_root and not self._free_form_root
        return facet.mentions.declares or no_arguments

    def _compile(self, facet: Facet, closed: bool, pointer: str) -> Iterator[Rule]:
        match facet:
            case Literals():
                yield WordRule(tuple(sorted(facet.words)))
            case Strings(listed=None):
                yield StringRule(self._languages.of(facet, surely=True), facet.excluded)
            case Strings():
                texts = (
                    t for t in facet.listed or () if self._languages.holds(facet, t, surely=True)
                )
                self.expansion.budget.spend(3 * len(facet.listed or ()), pointer)
                if words := tuple(sorted(map(spell, texts))):
                    yield WordRule(words)
            case Numbers(listed=None):
                self.expansion.budget.spend(500, pointer)
                yield NumberRule(facet.range)
            case Numbers():
                values = [_as_written(n, facet.range) for n in sorted(facet.listed or ())]
                self.expansion.budget.spend(150 * len(values), pointer)
                yield ListedNumberRule(
                    tuple(sorted(json.dumps(value).encode() for value in values)),
                    tuple(Range(Bound(n), Bound(n), plain=facet.range.plain) for n in values),
                )
            case Objects():
                yield self._object(facet, closed, pointer)
            case Arrays():
                yield self._array(facet, pointer)

    def _object(self, facet: Objects, closed: bool, pointer: str) -> ObjectRule:
        _limit_witnesses(len(facet.some))
        if facet.some and facet.least > len(facet.required) + _MAX_PADDING:
            raise InexactError("cannot be combined with so high a minProperties; lower that")
        names = {*facet.literals, *facet.required}
        for keys, _ in facet.every + facet.some:
            names |= keys.excluded | (keys.listed or frozenset())
        self.expansion.budget.spend(20 + 6 * len(names) * (1 + len(facet.every)), pointer)
        declared = facet.mentions.names | facet.required
        closed = closed and facet.least <= len(declared)
        generation = self.expansion.declared
        offered = generation.offered(facet) if closed and generation else {}
        self.expansion.budget.spend(6 * len(offered), pointer)
        own = self._in_declared_order(facet, declared if closed else frozenset(names))
        named = {}
        for name in [*own, *offered]:
            witnessed = [self._languages.holds(keys, name, surely=True) for keys, _ in facet.some]
            term = self.expansion.member(facet, name, surely=True) | offered.get(name, ANYTHING)
            named[name] = self._member_options(term, facet.some, witnessed)
        return ObjectRule(
            named,
            tuple(name for name in named if name in facet.required),
            () if closed else tuple(self._other_keys(facet)),
            facet.least,
            facet.most,
            (1 << len(facet.some)) - 1,
        )

    def _in_declared_order(self, facet: Objects, names: frozenset[str]) -> list[str]:
        # Subschemas are numbered as they are read.
        def place(name: str) -> tuple[int, str]:
            return min((n for n in facet.literals.get(name, ()) if n > TRUE), default=NEVER), name

        return sorted(names, key=place)

    def _other_keys(self, facet: Objects) -> Iterator[tuple[Language, Options]]:
        """Split the keys that have no name of their own by which constraints reach them."""
        every = sorted(facet.every, key=lambda members: members.literal != FALSE)
        cells: list[tuple[Strings, frozenset[int]]] = [(Strings(), frozenset())]
        for index, (keys, literal) in enumerate([*every, *facet.some]):
            if keys.listed is not None:
                continue
            keys = replace(keys, excluded=frozenset())
            sides = [(piece, frozenset[int]()) for piece in keys.complement()]
            if literal != FALSE or index >= len(every):
                sides.append((keys, frozenset({index})))
            cells = [
                (part, reached | more)
                for cell, reached in cells
                for side, more in sides
                if (part := cell.meet(side)) and not self._languages.empty(part)
            ]
            if len(cells) > MAX_ALTERNATIVES:
                raise InexactError("splits the keys into too many kinds; anchor the patterns")
        for cell, reached in dict.fromkeys(cells):
            term = frozenset(m.literal for index, m in enumerate(every) if index in reached)
            witnessed = [len(every) + bit in reached for bit in range(len(facet.some))]
            language = self._languages.of(cell, surely=True)
            if language.cost(0, 0) <= MAX_SMALLEST_BYTES:
                yield language, self._member_options(term, facet.some, witnessed)

    def _member_options(self, term: Term, some: tuple[Members, ...], reach: list[bool]) -> Options:
        ways = [(0, term)]
        for bit, (wanted, reached) in enumerate(zip(some, reach, strict=True)):
            if reached:
                ways = self._split(ways, bit, wanted.literal, exact=False)
        return self._options(ways)

    def _array(self, facet: Arrays, pointer: str) -> ArrayRule:
        if facet.unique is False:
            raise InexactError("is negated, so items would have to repeat; remove it")
        counts = [count for count in facet.counts if not self._implied(facet, count)]
        _limit_witnesses(len(counts))
        length = max([len(facet.prefix), *(count.start for count in counts)])
        self.expansion.budget.spend(20 + 10 * length, pointer)
        items = []
        for index in range(length + 1):
            ways = [(0, facet.item(index))]
            for bit, count in enumerate(counts):
                if index >= count.start:
                    ways = self._split(ways, bit, count.literal, exact=count.most is not None)
            items.append(self._options(ways))
        tallies = max(length, facet.least) + sum(count.least for count in counts) + 1
        for count in counts:
            tallies *= count.least + 1
        if counts and tallies > _MAX_TALLIES:
            raise InexactError(
                "has too many ways to count its items; lower minItems or minContains"
            )
        unique = bool(facet.unique) and (facet.most is None or facet.most > 1)
        # Otherwise an early item could use up a value that a later one cannot do without.
        one_witness = len(counts) == 1 and counts[0][2:] == (1, None) and not length
        if unique and ((counts and not one_witness) or (length and facet.least > 1)):
            raise InexactError(
                "cannot be combined with a required tuple or counted contains; remove one of them"
            )
        bounds = tuple((count.least, count.most) for count in counts)
        return ArrayRule(tuple(items), facet.least, facet.most, bounds, unique)

    def _implied(self, facet: Arrays, count: Count) -> bool:
        """Does every array of the right length meet the count?"""
        if count.most is not None or facet.least < count.start + count.least:
            return False
        terms = (*facet.prefix[count.start :], facet.rest)
        return all(self.expansion.empty(term | {-count.literal}) for term in terms)

    def _split(
        self, ways: list[tuple[int, Term]], bit: int, literal: int, *, exact: bool
    ) -> list[tuple[int, Term]]:
        """Each way, with the member as a witness and without. `exact` forbids an uncounted hit."""
        split = []
        for hits, term in ways:
            self.expansion.budget.spend(10, "")
            if not self.expansion.empty(term | {literal}):
                always = self.expansion.empty(term | {-literal})
                split.append((hits | 1 << bit, term if always else term | {literal}))
                if always:
                    continue
                term = term | {-literal} if exact else term
            split.append((hits, term))
        return split

    def _options(self, ways: list[tuple[int, Term]]) -> Options:
        return tuple(Option(hits, self._node(t - {TRUE})) for hits, t in ways if FALSE not in t)


def _defaults(sources: tuple[Subschema, ...]) -> Iterator[Any]:
    for source in sources:
        for subschema in source.in_place(("$ref", "allOf")):
            yield from subschema.default


def _as_written(value: int | float, kind: Range) -> int | float:
    """Where an integer is wanted, a listed 2.0 is written 2. A huge double keeps its exponent."""
    return int(value) if kind.plain or (kind.step and abs(value) < 2**53) else value


def _limit_witnesses(count: int) -> None:
    if count > MAX_WITNESSES:
        raise InexactError(
            f"asks for over {MAX_WITNESSES} kinds of member to exist in one value; "
            "tell the branches apart by a required key with a const value"
        )
