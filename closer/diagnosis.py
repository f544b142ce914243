"""Explains why no document fits a schema."""

from closer.algebra.containers import FALSE, Term
from closer.algebra.linking import Linker
from closer.cursor.syntax import Syntax
from closer.errors import SchemaError
from closer.limits import MAX_DEPTH
from closer.rules import ArrayRule, Node, NumberRule, ObjectRule, Options, Rule, StringRule
from closer.schema.subschema import Subschema

_CONFLICTS = (
    ("minLength", "maxLength"),
    ("minimum", "maximum"),
    ("minItems", "maxItems"),
    ("minContains", "maxContains"),
    ("minProperties", "maxProperties"),
)
_SUSPECTS: dict[type, tuple[str, ...]] = {
    StringRule: ("pattern", "format", "maxLength", "minLength"),
    NumberRule: ("multipleOf", "exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum"),
    ArrayRule: ("uniqueItems", "contains", "minItems"),
    ObjectRule: ("minProperties", "maxProperties", "required"),
}
_ANY_SUSPECT = ("enum", "const", *(k for keywords in _SUSPECTS.values() for k in keywords), "type")


def explain(linker: Linker, syntax: Syntax, root: Node) -> SchemaError:
    """Follow required members down to the first place that has no value for a reason of its own."""
    terms = {node: term for term, node in linker.nodes.items()}
    node, visited = root, {root}
    while node.rules:
        blocked = _blocked_member(syntax, node.rules[-1])
        if blocked is None:
            return _conflict(linker, terms[node], _SUSPECTS.get(type(node.rules[-1]), ()))
        keyword, member, options = blocked
        if not options:
            cause = f"{member} is both required and forbidden"
            return _refusal(node.pointer, keyword, cause, "allow it or stop requiring it")
        if options[0].node in visited:
            cause = f"{member} is required at every level of a recursion"
            return _refusal(node.pointer, keyword, cause, "make it optional")
        node = options[0].node
        visited.add(node)
    return _conflict(linker, terms[node], ())


def _blocked_member(syntax: Syntax, rule: Rule) -> tuple[str, str, Options] | None:
    needed: list[tuple[str, str, Options]] = []
    if isinstance(rule, ObjectRule):
        needed = [("required", f"the key {n!r}", rule.named[n]) for n in rule.required]
    elif isinstance(rule, ArrayRule):
        indexes = range(min(rule.least, len(rule.items)))
        needed = [("minItems", f"item {index}", rule.options(index)) for index in indexes]
    for entry in needed:
        if not any(syntax.fitting(node, MAX_DEPTH) for _, node in entry[2]):
            return entry
    return None


def _conflict(linker: Linker, term: Term, suspects: tuple[str, ...]) -> SchemaError:
    nearby = [
        near for own in linker.subschemas_of(term) for near in own.in_place(("$ref", "allOf"))
    ]
    if FALSE in term or not nearby or any(subschema.never for subschema in nearby):
        pointer = next((subschema.pointer for subschema in nearby if subschema.never), "")
        return _refusal(pointer, "false", "the schema is false", "allow some value")
    for subschema in nearby:
        if error := _own_conflict(subschema):
            return error
    for subschema in reversed(nearby):
        keyword = linker.expansion.emptied_by.get(subschema.number)
        if keyword not in (None, "type", "$ref"):
            return _contradiction(subschema, str(keyword))
    for keyword in (*suspects, *_ANY_SUSPECT):
        for subschema in nearby:
            if keyword in subschema.keywords:
                return _contradiction(subschema, keyword)
    return _contradiction(nearby[0], next(iter(nearby[0].keywords), ""))


def _own_conflict(subschema: Subschema) -> SchemaError | None:
    keywords = subschema.keywords
    if keywords.get("enum") == []:
        return _refusal(subschema.pointer, "enum", "enum is empty", "list at least one value")
    for low, high in _CONFLICTS:
        if low in keywords and high in keywords and keywords[low] > keywords[high]:
            cause = f"{low} {keywords[low]} is above {high} {keywords[high]}"
            return _refusal(subschema.pointer, low, cause, "swap or widen them")
    return None


def _contradiction(subschema: Subschema, keyword: str) -> SchemaError:
    cause = f"no value meets both {keyword} and what else applies here"
    return _refusal(subschema.pointer, keyword, cause, "loosen one of them")


def _refusal(pointer: str, keyword: str, cause: str, way_out: str) -> SchemaError:
    return SchemaError(pointer, keyword, f"{cause}, so no call can fit; {way_out}")
