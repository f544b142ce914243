"""Expands a term into facets: disjunctive normal form, one level of the document at a time."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from closer.algebra.containers import (
    ANYTHING,
    FALSE,
    TRUE,
    Arrays,
    Members,
    Mentions,
    Objects,
    Term,
)
from closer.algebra.declared_keys import DeclaredKeys, mentioning
from closer.algebra.discriminator import Union, rivals
from closer.algebra.keywords import (
    EVERY_VALUE,
    Facet,
    listed_facets,
    literal_of,
    other_keys,
    term_of,
    typed_facets,
)
from closer.algebra.languages import Languages
from closer.algebra.scalars import Numbers, Strings
from closer.errors import InexactError, SchemaError, UnsupportedError
from closer.limits import MAX_ALTERNATIVES, MAX_APPLICATOR_DEPTH, Budget
from closer.numbers.numerals import Range
from closer.schema.reader import Reader
from closer.schema.subschema import Subschema

# Cheap and narrowing first, so that the branching keywords have less to multiply.
_APPLICATORS = (
    "const",
    "enum",
    "propertyNames",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "dependentRequired",
    "dependentSchemas",
    "not",
    "unevaluatedProperties",
    "unevaluatedItems",
)
_PROBE_DEPTH = 5


class _UnfinishedError(SchemaError):
    """A subschema was needed while it was being expanded, or too far down."""


class Expansion:
    """With `declared`, facets also note the keys that generation keeps to."""

    def __init__(self, reader: Reader, budget: Budget, declared: DeclaredKeys | None) -> None:
        self.declared = declared
        self.reader = reader
        self.budget = budget
        self.languages = Languages(budget)
        self.emptied_by: dict[int, str] = {}  # The keyword that left a subschema with no value.
        self._terms: dict[Term, Union] = {}
        self._subschemas: dict[tuple[int, bool], Union] = {}
        self._empty: dict[Term, bool] = {}
        self._open: list[Subschema] = []
        self._probes = 0

    def facets(self, term: Term) -> Union:
        if term not in self._terms:
            union: Union = () if FALSE in term else EVERY_VALUE
            for literal in sorted(term - {TRUE}, key=lambda literal: (literal < 0, abs(literal))):
                if union:
                    other = self._expand(self.reader.subschemas[abs(literal)], False)
                    union = self._meet(union, other) if literal > 0 else self._minus(union, other)
            self._terms[term] = union
        return self._terms[term]

    def member(self, facet: Objects, name: str, *, surely: bool) -> Term:
        """The term for one key's value. With `surely`, every value that fits it is valid."""
        literals = set(facet.literals.get(name, ()))
        for keys, literal in facet.every:
            if self.languages.holds(keys, name, surely=not surely):
                literals.add(literal)
        return frozenset({FALSE} if FALSE in literals else literals - {TRUE})

    def empty(self, term: Term) -> bool:
        """Is the term surely empty? This looks only a few levels down, and only prunes."""
        if term not in self._empty:
            # A oneOf first met at the last level must still be able to tell its branches apart.
            if self._probes >= _PROBE_DEPTH and not self._flat(term):
                return FALSE in term
            self._empty[term] = False
            self._probes += 1
            try:
                self._empty[term] = all(map(self._hollow, self.facets(term)))
            except (_UnfinishedError, UnsupportedError):
                pass  # If the term is ever needed in earnest, it will be refused then.
            except InexactError as error:
                self._spend(error.steps)
            finally:
                self._probes -= 1
        return self._empty[term]

    def _flat(self, term: Term) -> bool:
        """Is it plain that expanding the term leads to no other subschema?"""
        return all(self.reader.subschemas[abs(literal)].flat for literal in term)

    def _hollow(self, facet: Facet) -> bool:
        match facet:
            case Strings():
                return self.languages.empty(facet)
            case Objects():
                self._spend(6 * len(facet.required) + len(facet.named) // 4)
                terms = [self.member(facet, name, surely=False) for name in sorted(facet.required)]
                if any(self._empty.get(term) for term in terms):
                    return True
                terms.sort(key=self._flat, reverse=True)  # A discriminator settles it soonest.
                return any(map(self.empty, terms)) or any(
                    self._no_witness(facet, wanted) for wanted in facet.some
                )
            case Arrays():
                first = range(min(facet.least, len(facet.prefix) + 1))
                return any(self.empty(facet.item(index)) for index in first) or any(
                    all(self.empty(t | {literal}) for t in (*facet.prefix[start:], facet.rest))
                    for start, literal, least, _ in facet.counts
                    if least
                )
        return False

    def _no_witness(self, facet: Objects, wanted: Members) -> bool:
        if Members(wanted.keys, -wanted.literal) in facet.every:
            return True
        for keys, literal in facet.every:
            if literal == FALSE and keys == Strings(excluded=keys.excluded):
                self._spend(2 * len(keys.excluded))
                return all(
                    self.empty(self.member(facet, name, surely=False) | {wanted.literal})
                    for name in sorted(keys.excluded)
                    if self.languages.holds(wanted.keys, name, surely=False)
                )
        return False

    def _spend(self, steps: int) -> None:
        self.budget.spend(steps, self._open[-1].pointer if self._open else "")

    def _meet(self, left: Union, right: Union) -> Union:
        if left is EVERY_VALUE or right is EVERY_VALUE:
            return right if left is EVERY_VALUE else left
        found: dict[Facet, None] = {}
        branching = len(left) > 1 or len(right) > 1
        self._spend(len(left) * len(right) // 8)
        for mine in left:
            for theirs in right:
                both = self._both(mine, theirs)
                if both and both not in found and not (branching and self._hollow(both)):
                    found[both] = None
            _limit(found)
        return self._uncovered(found) if len(found) > len(left) else list(found)

    def _uncovered(self, facets: Iterable[Facet]) -> Union:
        """Without the objects that another one already admits."""
        kept: list[Facet] = []
        peers: dict[Mentions, list[Objects]] = {}
        for facet in sorted(facets, key=_weight):
            if isinstance(facet, Objects):
                lighter = peers.setdefault(facet.mentions, [])
                self._spend(len(lighter) // 2)
                if any(other.covers(facet) for other in lighter):
                    continue
                lighter.append(facet)
            kept.append(facet)
        return kept

    def _both(self, mine: Facet, theirs: Facet) -> Facet | None:
        if type(mine) is not type(theirs):
            return None
        self._spend(12 + (_weight(mine) + _weight(theirs)) // 8)
        return mine.meet(cast(Any, theirs))

    def _minus(self, union: Union, removed: Union) -> Union:
        for other in removed:
            kept: dict[Facet, None] = {}
            self._spend(len(union))
            for facet in union:
                both = self._both(facet, other)
                if both is None or self._hollow(both):
                    kept[facet] = None  # The usual case in a oneOf: the branches never overlap.
                    continue
                for piece in other.complement():
                    rest = self._both(facet, piece)
                    if rest and not self._hollow(rest):
                        kept[rest] = None
                _limit(kept)
            union = self._uncovered(kept) if len(kept) > len(union) else list(kept)
        return union

    def _expand(self, subschema: Subschema, annotated: bool) -> Union:
        """With `annotated`, every set of branches that can hold at once gets a facet of its own."""
        key = (subschema.number, annotated)
        if key not in self._subschemas:
            self._subschemas[key] = self._within(EVERY_VALUE, subschema, annotated)
        return self._subschemas[key]

    def _within(self, context: Union, subschema: Subschema, annotated: bool) -> Union:
        if subschema in self._open:
            reason = "this schema refers to itself without entering a value; remove the loop"
            raise _UnfinishedError(subschema.pointer, "$ref", reason)
        if len(self._open) == MAX_APPLICATOR_DEPTH:
            reason = f"$ref, allOf and the like nest over {MAX_APPLICATOR_DEPTH} deep; flatten them"
            raise _UnfinishedError(subschema.pointer, "$ref", reason)
        keywords = subschema.keywords
        if subschema.never:
            return ()
        annotated = annotated or _looks_back(subschema)
        self._open.append(subschema)
        keyword = "type"
        try:
            self._spend(25 + len(keywords.get("properties", ())))
            union = self._meet(context, self._own_facets(subschema))
            for applicator in _APPLICATORS:
                if union and applicator in keywords:
                    keyword = applicator
                    union = self._apply(union, keyword, subschema, annotated)
        except InexactError as error:
            self._spend(error.steps)
            raise UnsupportedError(subschema.pointer, keyword, f"{keyword} {error}") from None
        finally:
            self._open.pop()
        if not union:
            self.emptied_by.setdefault(subschema.number, keyword)
        return union

    def _own_facets(self, subschema: Subschema) -> Union:
        facets = typed_facets(subschema.keywords, self.reader.draft)
        if self.declared is None:
            return facets
        mentions = self.declared.mentions
        return [mentioning(f, mentions(subschema)) if isinstance(f, Objects) else f for f in facets]

    def _narrow(self, union: Union, subschema: Subschema | None, annotated: bool) -> Union:
        """The part of `union` that fits a subschema."""
        if subschema is None or not union:
            return union
        # Negation multiplies less when it starts from what is already known of the value.
        branches = not subschema.keywords.keys().isdisjoint(("if", "not", "oneOf"))
        if branches and not _looks_back(subschema):
            return self._within(union, subschema, annotated)
        return self._meet(union, self._expand(subschema, annotated))

    def _apply(self, union: Union, keyword: str, subschema: Subschema, annotated: bool) -> Union:
        held = subschema.keywords[keyword]
        match keyword:
            case "const" | "enum":
                values = [held] if keyword == "const" else held
                self._spend(len(values))
                return self._meet(
                    union, list(listed_facets(values, subschema.pointer, self.reader))
                )
            case "propertyNames":
                banned = self._minus([Strings()], self._expand(held, False))
                every = tuple(Members(keys, FALSE) for keys in banned if isinstance(keys, Strings))
                return self._meet(union, _or_other_types(Objects(every=every)))
            case "$ref" | "allOf":
                for branch in subschema.under(keyword):
                    union = self._narrow(union, branch, annotated)
                return union
            case "anyOf":
                union = self._any_of(union, held, annotated)
                return self.declared.share(union, self._values_of) if self.declared else union
            case "oneOf":
                return self._one_of(union, held, annotated)
            case "if":
                return self._conditional(union, subschema, annotated)
            case "not":
                return self._minus(union, self._expand(held, False))
            case "dependentRequired" | "dependentSchemas":
                for name in sorted(held):
                    union = self._dependent(union, name, held[name], annotated)
                return union
            case "unevaluatedProperties":
                return [_close_object(f, held) if isinstance(f, Objects) else f for f in union]
            case _:
                return [self._close_array(f, held) if isinstance(f, Arrays) else f for f in union]

    def _any_of(self, union: Union, branches: list[Subschema], annotated: bool) -> Union:
        found: list[Facet] = []
        for branch in branches:
            if annotated:
                found += self._narrow(list(found), branch, annotated)
            found += self._narrow(union, branch, annotated)
            if annotated:
                found = _distinct(found)
        return _distinct(found)

    def _one_of(self, union: Union, branches: list[Subschema], annotated: bool) -> Union:
        parts = [self._narrow(union, branch, annotated) for branch in branches]
        found: list[Facet] = []
        for part, others in zip(parts, rivals(parts, self._values_of), strict=True):
            self._spend(len(others))
            for other in others:
                if part and parts[other]:
                    part = self._minus(part, self._expand(branches[other], False))
            found += part
        return _distinct(found)

    def _values_of(self, facet: Objects, name: str) -> Union:
        term = self.member(facet, name, surely=False)
        return self.facets(term) if self._flat(term) else EVERY_VALUE

    def _conditional(self, union: Union, subschema: Subschema, annotated: bool) -> Union:
        keywords = subschema.keywords
        if not annotated and "then" not in keywords and "else" not in keywords:
            return union
        # Testing a key does not declare it.
        condition = [
            replace(f, mentions=f.mentions._replace(declares=False, blank=False, invites=False))
            if isinstance(f, Objects)
            else f
            for f in self._expand(keywords["if"], annotated)
        ]
        met = self._narrow(self._meet(union, condition), keywords.get("then"), annotated)
        unmet = self._minus(union, self._expand(keywords["if"], False))
        return _distinct([*met, *self._narrow(unmet, keywords.get("else"), annotated)])

    def _dependent(
        self, union: Union, name: str, dependency: list[str] | Subschema, annotated: bool
    ) -> Union:
        absent = self._meet(union, _or_other_types(Objects(frozenset({(name, FALSE)}))))
        names = dependency if isinstance(dependency, list) else []
        present = self._meet(union, [Objects(required=frozenset({name, *names}))])
        if isinstance(dependency, Subschema):
            present = self._narrow(present, dependency, annotated)
        return self._uncovered(_distinct([*absent, *present]))

    def _close_array(self, facet: Arrays, unevaluated: Subschema) -> Arrays:
        if facet.evaluated is None or TRUE in facet.contained:
            return facet
        escapes = [self.reader.subschemas[n] for n in sorted(facet.contained - {FALSE})]
        if escapes:
            unevaluated = self.reader.add(unevaluated.pointer, {"anyOf": [unevaluated, *escapes]})
        closing = Arrays((ANYTHING,) * facet.evaluated, term_of(unevaluated), evaluated=None)
        return facet.meet(closing) or facet


def _close_object(facet: Objects, unevaluated: Subschema) -> Objects:
    names, patterns, everything, *_ = facet.mentions
    literal = literal_of(unevaluated)
    keys = [] if everything or literal == TRUE else other_keys(names, sorted(patterns, key=repr))
    every = tuple(Members(others, literal) for others in keys)
    return (
        facet.meet(Objects(every=every, mentions=Mentions(everything=True, invites=True))) or facet
    )


def _looks_back(subschema: Subschema) -> bool:
    return "unevaluatedProperties" in subschema.keywords or "unevaluatedItems" in subschema.keywords


def _or_other_types(facet: Objects) -> Union:
    return [facet if isinstance(other, Objects) else other for other in EVERY_VALUE]


def _weight(facet: Facet) -> int:
    match facet:
        case Objects():
            keys = len(facet.named) + len(facet.required) + len(facet.mentions.offers) // 4
            return keys + 8 * len(facet.every + facet.some)
        case Arrays():
            return 8 * len(facet.prefix)
        case Strings():
            return len(facet.listed or facet.excluded)
        case Numbers():
            return 16 * len(facet.listed or ())
    return 0


def _distinct(facets: Iterable[Facet]) -> list[Facet]:
    """Without repeats, and with the constants of all branches listed together."""
    found: dict[Facet, None] = {}
    strings: set[str] = set()
    numbers: dict[Range, set[int | float]] = {}
    for facet in facets:
        if isinstance(facet, Strings) and facet.listed and facet == Strings(facet.listed):
            strings |= facet.listed
        elif isinstance(facet, Numbers) and facet.listed:
            numbers.setdefault(facet.range, set()).update(facet.listed)
        else:
            found[facet] = None
    if strings:
        found[Strings(frozenset(strings))] = None
    found.update((Numbers(frozenset(listed), kind), None) for kind, listed in numbers.items())
    _limit(found)
    return list(found)


def _limit(facets: dict[Facet, None]) -> None:
    if len(facets) > MAX_ALTERNATIVES:
        raise InexactError(
            f"makes over {MAX_ALTERNATIVES:,} alternatives for one value; "
            "tell the branches apart by a required key with a const value"
        )
