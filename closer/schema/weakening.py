"""Leaves a keyword out in a way that only ever admits more documents.

Under `not`, or as a condition, a looser subschema makes the whole stricter. So each keyword that
leans on the loosened one in that way is left out too, and reported.
"""

from collections.abc import Iterable

from closer.errors import Unenforced
from closer.schema.subschema import HOLDERS, IN_PLACE, Subschema

_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
# Each leaves what it does not reach to another keyword.
_REST = {
    "properties": "additionalProperties",
    "patternProperties": "additionalProperties",
    "prefixItems": "items",
}
_READ_AS_OTHERS = {"additionalItems", "dependencies", "$dynamicRef", "$recursiveRef"}
_EVALUATING = HOLDERS - {"propertyNames"} | _READ_AS_OTHERS
_OPPOSED = {"not": "not", "if": "if", "oneOf": "oneOf", "contains": "maxContains"}


def leave_out(
    subschemas: Iterable[Subschema], refused: list[tuple[Subschema, str]]
) -> set[Unenforced]:
    """Remove the refused keywords and those that lean on them. Returns them all."""
    holders: dict[Subschema, list[tuple[Subschema, str]]] = {}
    for holder in subschemas:
        for keyword in holder.keywords.keys() & HOLDERS:
            for child in holder.under(keyword):
                holders.setdefault(child, []).append((holder, keyword))
    pending = list(refused)
    loosened: set[Subschema] = set()
    silenced: set[Subschema] = set()  # They no longer say which members they evaluate.
    for subschema, keyword in pending:
        _remove(subschema, keyword)
        leaning = [(subschema, _REST[keyword])] if keyword in _REST else []
        for above in _climb(subschema, holders, loosened, None):
            leaning += [(h, _OPPOSED[via]) for h, via in holders.get(above, ()) if via in _OPPOSED]
        if keyword in _EVALUATING and keyword != "oneOf":
            for above in _climb(subschema, holders, silenced, IN_PLACE):
                leaning += [(above, unevaluated) for unevaluated in _UNEVALUATED]
        pending += [(holder, name) for holder, name in leaning if name in holder.keywords]
    return {Unenforced(subschema.pointer, keyword) for subschema, keyword in pending}


def _remove(subschema: Subschema, keyword: str) -> None:
    keywords = subschema.keywords
    held = keywords.pop(keyword, None)
    if keyword == "oneOf" and held and "anyOf" not in keywords:
        keywords["anyOf"] = held  # Only "no more than one" is given up.


def _climb(
    start: Subschema,
    holders: dict[Subschema, list[tuple[Subschema, str]]],
    visited: set[Subschema],
    through: tuple[str, ...] | None,
) -> list[Subschema]:
    """`start` and the subschemas that hold it, except those already visited."""
    found = [] if start in visited else [start]
    visited.add(start)
    for subschema in found:
        for holder, keyword in holders.get(subschema, ()):
            if holder not in visited and (through is None or keyword in through):
                visited.add(holder)
                found.append(holder)
    return found
