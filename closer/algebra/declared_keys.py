"""Finds the keys that generation allows in an object, beyond those that its own facet declares.

Closed keys are what make forced text, but a key that is shut out is lost in silence. So only a
schema that describes an object closes it, and it is then offered every key that is named for it.
An offer adds to the facet's constraints and removes none, so it cannot admit an invalid document.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

from closer.algebra.containers import ANYTHING, FALSE, TRUE, Mentions, Objects, Offer, Term
from closer.algebra.discriminator import Union
from closer.algebra.keywords import Facet, literal_of
from closer.limits import Budget
from closer.schema.notes import KeyNotes
from closer.schema.reader import Reader
from closer.schema.subschema import HOLDERS, IN_PLACE, Subschema

_TESTS = ("if", "not", "contains")
_CONDITIONAL = ("then", "else", "dependentSchemas")
_ASSERTED = tuple(keyword for keyword in IN_PLACE if keyword not in _TESTS)
_MAX_SHARING = 64  # Each pair of branches is compared.


class DeclaredKeys:
    def __init__(self, reader: Reader, budget: Budget) -> None:
        self._reader = reader
        self._budget = budget
        self._describing = _describing(reader.root)
        self._shown: dict[Subschema, set[str]] = {}
        self._mentions: dict[Subschema, Mentions] = {}
        self._unions: dict[frozenset[Term], Term] = {}
        for subschema in reader.subschemas.values():
            self._show([subschema], subschema.samples)

    def mentions(self, subschema: Subschema) -> Mentions:
        """What one subschema adds to the facet of its own keywords."""
        if subschema not in self._mentions:
            properties = subschema.keywords.get("properties")
            describes = properties is not None and subschema in self._describing
            notes = subschema.notes or KeyNotes()
            names = notes.names | self._shown.get(subschema, set())
            offers = {*self._conditional_keys(subschema), *(Offer(name) for name in names)}
            self._mentions[subschema] = Mentions(
                declares=describes and bool(properties),
                blank=describes and not properties,
                invites=notes.invites,
                offers=frozenset(offers),
            )
        return self._mentions[subschema]

    def share(self, union: Union, values_of: Callable[[Objects, str], Union]) -> Union:
        """Offers each object of an `anyOf` the keys of those that can hold along with it."""
        objects = [facet for facet in union if isinstance(facet, Objects)]
        if not 1 < len(objects) <= _MAX_SHARING:
            return union
        keys = {facet: facet.mentions.names | facet.required for facet in objects}
        if len(set(keys.values())) == 1:
            return union
        values: dict[str, dict[int, Union]] = {}
        for index, (facet, names) in enumerate(keys.items()):
            self._budget.spend(4 * len(names), "")
            for name in sorted(names):
                values.setdefault(name, {})[index] = tuple(values_of(facet, name))
        telling = [held for held in values.values() if len(set(held.values())) > 1]
        telling.sort(key=lambda held: -len(set(held.values())))  # A discriminator comes first.
        widened: dict[Facet, Facet] = {}
        for mine, (facet, own) in enumerate(keys.items()):
            offers: set[Offer] = set()
            for theirs, (other, names) in enumerate(keys.items()):
                if names <= own or any(members.literal == FALSE for members in other.every):
                    continue
                if not any(self._apart(held.get(mine), held.get(theirs)) for held in telling):
                    self._budget.spend(len(names), "")
                    offers.update(Offer(name, _declared(other, name)) for name in names - own)
            widened[facet] = mentioning(facet, Mentions(offers=frozenset(offers)))
        return [widened.get(facet, facet) for facet in union]

    def _apart(self, left: Union | None, right: Union | None) -> bool:
        """Objects that have no value in common for one of their keys are of different kinds."""
        if not left or not right:
            return False
        self._budget.spend(2 * len(left), "")
        pairs = ((mine, theirs) for mine in left for theirs in right if type(mine) is type(theirs))
        return not any(mine.meet(cast(Any, theirs)) for mine, theirs in pairs)

    def offered(self, facet: Objects) -> dict[str, Term]:
        """Each further key, and the term of a value that fits one of its declarations."""
        terms: dict[str, set[Term]] = {}
        for name, term in facet.mentions.offers:
            if name not in facet.mentions.names and name not in facet.required:
                terms.setdefault(name, set()).add(term)
        return {name: self._either(frozenset(terms[name] - {ANYTHING})) for name in sorted(terms)}

    def _either(self, terms: frozenset[Term]) -> Term:
        if len(terms) < 2:
            return next(iter(terms), ANYTHING)
        if terms not in self._unions:
            reader = self._reader
            groups = [[reader.subschemas[n] for n in term] for term in sorted(map(sorted, terms))]
            pointer = groups[0][0].pointer
            branches = [reader.add(pointer, {"allOf": group}) for group in groups]
            self._unions[terms] = frozenset({reader.add(pointer, {"anyOf": branches}).number})
        return self._unions[terms]

    def _conditional_keys(self, subschema: Subschema) -> Iterator[Offer]:
        """A condition that does not hold forbids none of the keys that it speaks of."""
        keywords = subschema.keywords
        parts = [part for keyword in _CONDITIONAL for part in subschema.under(keyword)]
        tests = [*subschema.under("if"), *subschema.under("not")]
        # Branches that declare nothing only say which of the object's keys must come.
        tests += [b for b in subschema.under("oneOf") if b.keywords.keys() <= {"required", "type"}]
        names = set(_dependent_names(keywords))
        for near in self._near([*parts, *tests], IN_PLACE):
            names.update(near.keywords.get("properties", ()), near.keywords.get("required", ()))
            names.update(_dependent_names(near.keywords))
        if not names:
            return
        for near in self._near(parts, _ASSERTED):
            for name, child in near.keywords.get("properties", {}).items():
                yield Offer(name, frozenset({literal_of(child)} - {TRUE, FALSE}))
        # A key that a branch declares belongs to that branch, and keeps the values it has there.
        for near in self._near([subschema], ("$ref", "allOf", "anyOf", "oneOf")):
            names -= near.keywords.get("properties", {}).keys()
        yield from map(Offer, names)

    def _show(self, subschemas: list[Subschema], samples: list[Any]) -> None:
        """Notes the keys that samples have and no subschema of their place declares."""
        if not subschemas or not samples:
            return
        nearby = self._near(subschemas, _ASSERTED)
        members: dict[str, list[Any]] = {}
        for sample in samples:
            for name, value in sample.items() if isinstance(sample, dict) else ():
                members.setdefault(name, []).append(value)
        self._budget.spend(len(nearby) * len(members) // 2, subschemas[0].pointer)
        declaring = [near for near in nearby if "properties" in near.keywords]
        for name, values in members.items():
            children = [c for near in declaring if (c := near.keywords["properties"].get(name))]
            if not children:
                for near in declaring:
                    self._shown.setdefault(near, set()).add(name)
                children = [c for near in nearby for c in near.under("additionalProperties")]
            self._show(children, [value for value in values if isinstance(value, dict | list)])
        items = [item for sample in samples if isinstance(sample, list) for item in sample]
        self._show([child for near in nearby for child in near.under("items")], items)

    def _near(self, subschemas: list[Subschema], keywords: tuple[str, ...]) -> list[Subschema]:
        found: dict[Subschema, None] = {}
        for subschema in subschemas:
            for near in () if subschema in found else subschema.in_place(keywords):
                self._budget.spend(4 + len(near.keywords.get("properties", ())) // 4, near.pointer)
                found[near] = None
        return list(found)


def mentioning(facet: Objects, mentions: Mentions) -> Objects:
    return replace(facet, mentions=facet.mentions.merge(mentions))


def _describing(root: Subschema) -> set[Subschema]:
    """Not those that only test a value, or only add to an object under some condition."""
    found = [(root, True)]
    known = set(found)
    for subschema, describes in found:
        for keyword in subschema.keywords.keys() & HOLDERS.difference(_TESTS):
            inner = keyword not in IN_PLACE or (describes and keyword not in _CONDITIONAL)
            fresh = {(child, inner) for child in subschema.under(keyword)} - known
            found += fresh
            known |= fresh
    return {subschema for subschema, describes in found if describes}


def _dependent_names(keywords: dict[str, Any]) -> Iterable[str]:
    yield from keywords.get("dependentSchemas", ())
    for name, others in keywords.get("dependentRequired", {}).items():
        yield from (name, *others)


def _declared(facet: Objects, name: str) -> Term:
    return frozenset(literal for literal in facet.literals.get(name, ()) if literal > TRUE)
