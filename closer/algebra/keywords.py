"""The facets that one subschema's own keywords describe, before any applicator."""

from collections.abc import Iterator
from typing import Any

from closer.algebra.containers import (
    ANYTHING,
    FALSE,
    TRUE,
    Arrays,
    Count,
    Members,
    Mentions,
    Objects,
    Term,
)
from closer.algebra.scalars import Literals, Numbers, Strings, tighter
from closer.numbers.grid import Bound, exact
from closer.numbers.numerals import Range
from closer.schema.forms import TYPES
from closer.schema.notes import ABOUT_OTHER_KEYS
from closer.schema.reader import Reader
from closer.schema.subschema import Subschema
from closer.strings.formats import FORMATS, Pattern
from closer.strings.pattern import split_length

Facet = Literals | Strings | Numbers | Objects | Arrays

EVERY_VALUE: tuple[Facet, ...] = (Literals(), Strings(), Numbers(), Objects(), Arrays())

_LITERALS = {"null": {b"null"}, "boolean": {b"true", b"false"}}
_SPELLED = {None: b"null", True: b"true", False: b"false"}


def literal_of(subschema: Subschema) -> int:
    if subschema.never:
        return FALSE
    keywords = subschema.keywords
    if len(keywords) == 1 and "$ref" in keywords and not (subschema.default or subschema.notes):
        subschema = keywords["$ref"]  # All the uses of a definition then share one node.
    matters = subschema.keywords or subschema.default or subschema.notes or subschema.never
    return subschema.number if matters else TRUE


def term_of(subschema: Subschema | None) -> Term:
    return ANYTHING if subschema is None else frozenset({literal_of(subschema)} - {TRUE})


def typed_facets(keywords: dict[str, Any], draft: int) -> list[Facet]:
    types = keywords.get("type", TYPES)
    facets: list[Facet | None] = []
    if words := frozenset(word for name in types for word in _LITERALS.get(name, ())):
        facets.append(Literals(words))
    if "string" in types:
        facets.append(_strings(keywords))
    if "number" in types:
        facets.append(_numbers(keywords, Range()))
    elif "integer" in types:
        facets.append(_numbers(keywords, Range(step=1, plain=draft == 4)))
    if "object" in types:
        facets.append(_objects(keywords))
    if "array" in types:
        facets.append(_arrays(keywords))
    return [facet for facet in facets if facet is not None]


def listed_facets(values: list[Any], pointer: str, reader: Reader) -> Iterator[Facet]:
    """The facets of an `enum`. A listed container's members become `const` subschemas."""

    def constant(value: Any) -> int:
        return reader.add(pointer, {"const": value}).number

    if words := frozenset(_SPELLED[v] for v in values if v is None or isinstance(v, bool)):
        yield Literals(words)
    if strings := frozenset(value for value in values if isinstance(value, str)):
        yield Strings(listed=strings)
    if numbers := [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]:
        yield Numbers(listed=frozenset(numbers))
    for value in values:
        if isinstance(value, list):
            items = tuple(frozenset({constant(item)}) for item in value)
            yield Arrays(items, least=len(value), most=len(value))
        elif isinstance(value, dict):
            named = frozenset((name, constant(value[name])) for name in sorted(value))
            others = Members(Strings(excluded=frozenset(value)), FALSE)
            yield Objects(named, frozenset(value), (others,))


def matching(pattern: str) -> Strings:
    core, least, most, longest = split_length(pattern)
    patterns = frozenset({(Pattern(core, core, longest), True)})
    return Strings(patterns=patterns, least=least, most=most)


def other_keys(names: frozenset[str], patterns: list[Strings]) -> list[Strings]:
    """The keys that are none of `names` and match none of `patterns`."""
    keys = [Strings(excluded=names)]
    for pattern in patterns:
        pieces = (kept.meet(piece) for kept in keys for piece in pattern.complement())
        keys = list(dict.fromkeys(piece for piece in pieces if piece))
    return keys


def _strings(keywords: dict[str, Any]) -> Strings | None:
    formats = {(FORMATS[keywords["format"]], True)} if "format" in keywords else ()
    lengths = Strings(
        None,
        frozenset(),
        frozenset(formats),
        keywords.get("minLength", 0),
        keywords.get("maxLength"),
    )
    return lengths.meet(matching(keywords["pattern"]) if "pattern" in keywords else lengths)


def _numbers(keywords: dict[str, Any], typed: Range) -> Numbers | None:
    def bound(keyword: str) -> Bound | None:
        return Bound(keywords[keyword], keyword[0] == "e") if keyword in keywords else None

    step = exact(keywords["multipleOf"]) if "multipleOf" in keywords else None
    closed = Numbers(None, typed._replace(low=bound("minimum"), high=bound("maximum")))
    return closed.meet(
        Numbers(None, Range(bound("exclusiveMinimum"), bound("exclusiveMaximum"), step))
    )


def _objects(keywords: dict[str, Any]) -> Objects | None:
    properties = keywords.get("properties", {})
    names = frozenset(properties)
    patterned = sorted(keywords.get("patternProperties", {}).items())
    every = [Members(matching(pattern), literal_of(child)) for pattern, child in patterned]
    patterns = [members.keys for members in every]
    if "additionalProperties" in keywords:
        literal = literal_of(keywords["additionalProperties"])
        every += [Members(keys, literal) for keys in other_keys(names, patterns)]
    required = frozenset(keywords.get("required", ()))
    least, most = keywords.get("minProperties", 0), keywords.get("maxProperties")
    if most is not None and max(least, len(required)) > most:
        return None
    return Objects(
        frozenset((name, literal_of(child)) for name, child in properties.items()),
        required,
        tuple(members for members in every if members.literal != TRUE),
        (),
        least,
        most,
        Mentions(
            names,
            frozenset(patterns),
            everything="additionalProperties" in keywords,
            invites=any(keyword in keywords for keyword in ABOUT_OTHER_KEYS),
        ),
    )


def _arrays(keywords: dict[str, Any]) -> Arrays | None:
    prefix = tuple(term_of(child) for child in keywords.get("prefixItems", ()))
    rest = term_of(keywords.get("items"))
    least, most = keywords.get("minItems", 0), keywords.get("maxItems")
    if FALSE in rest:
        rest, most = ANYTHING, tighter(most, len(prefix))
    counts: tuple[Count, ...] = ()
    contained: frozenset[int] = frozenset()
    if "contains" in keywords:
        literal = literal_of(keywords["contains"])
        count = Count(0, literal, keywords.get("minContains", 1), keywords.get("maxContains"))
        if count.most is not None and count.least > count.most:
            return None
        counts = (count,) if count.least or count.most is not None else ()
        contained = frozenset({literal})
    if most is not None and least > most:
        return None
    unique = keywords.get("uniqueItems") or None
    evaluated = None if "items" in keywords else len(prefix)
    return Arrays(prefix, rest, least, most, counts, unique, evaluated, contained)
