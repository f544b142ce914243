"""Reads the malformed spellings that real servers emit, where they have only one meaning."""

from collections.abc import Iterable
from typing import Any

from closer.limits import Budget
from closer.schema.subschema import SCHEMA_MAPS, Subschema

_PYTHON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
    "none": "null",
    "nonetype": "null",
}
_MAPS = (*SCHEMA_MAPS, "dependencies", "dependentRequired")
# `"type": null` may be an unset field, or YAML's reading of the type's name.
_NULL_MATTERS = ("const", "default", "type")


def respelled(schema: dict[str, Any]) -> dict[str, Any]:
    """One subschema's own keywords. A boolean `required` is left to `require_marked`."""
    # Go and pydantic write null for an unset field, PHP and R [] for an empty map, Lua {} for both.
    fixed = {k: v for k, v in schema.items() if v is not None or k in _NULL_MATTERS}
    fixed.update((keyword, {}) for keyword in _MAPS if schema.get(keyword) == [])
    if "properties" in schema and schema["properties"] is None:
        fixed["properties"] = {}
    if isinstance(fixed.get("required"), bool) or fixed.get("required") == {}:
        del fixed["required"]
    types = fixed.get("type")
    names: list[Any] = types if isinstance(types, list) else [types]
    if all(isinstance(name, str) for name in names):
        fixed["type"] = [_PYTHON_TYPES.get(name.lower(), name.lower()) for name in names]
        if "any" in fixed["type"]:
            del fixed["type"]
        elif not set(fixed["type"]) <= set(_PYTHON_TYPES.values()):
            fixed["type"] = types  # A refusal shows it as it was written.
    return fixed


def require_marked(
    subschemas: Iterable[Subschema], marked: set[Subschema], budget: Budget
) -> set[Subschema]:
    """Moves each property's `"required": true` to its object.

    Returns those that stand in only some branches of a property, where the meaning is unclear.
    """
    unclear: set[Subschema] = set()
    for holder in subschemas:
        required = dict.fromkeys(holder.keywords.get("required", ()))
        for name, child in holder.keywords.get("properties", {}).items():
            nearby = list(child.in_place())
            budget.spend(4 * len(nearby), child.pointer)
            if not marked.isdisjoint(child.in_place(("$ref", "allOf"))):
                required[name] = None
            elif name not in required:
                unclear |= marked.intersection(nearby)
        if required:
            holder.keywords["required"] = list(required)
    return unclear
