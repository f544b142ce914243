"""A subschema once it has been read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from closer.schema.notes import KeyNotes

ONE_SCHEMA = (
    "$ref",
    "not",
    "if",
    "then",
    "else",
    "items",
    "contains",
    "unevaluatedItems",
    "additionalProperties",
    "propertyNames",
    "unevaluatedProperties",
)
SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
HOLDERS = frozenset({*ONE_SCHEMA, *SCHEMA_LISTS, *SCHEMA_MAPS})

IN_PLACE = ("$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")


@dataclass(eq=False)
class Subschema:
    """`keywords` holds only assertions, checked for form, with subschemas in place of JSON.

    `$ref` holds its target, and patterns are portable. `number` is positive and unique.
    """

    number: int
    pointer: str
    keywords: dict[str, Any] = field(default_factory=dict)
    never: bool = False  # The schema `false`.
    default: tuple[Any, ...] = ()  # Empty, or the one value.
    nullable: bool = False  # Its `type` has `null` only because of OpenAPI's keyword.
    notes: KeyNotes | None = None
    samples: list[Any] = field(default_factory=list)

    @cached_property
    def flat(self) -> bool:
        """Does it only name types or list scalars?"""
        values = [*self.keywords.get("enum", ()), self.keywords.get("const")]
        nested = any(isinstance(value, dict | list) for value in values)
        return not nested and self.keywords.keys() <= {"type", "enum", "const"}

    def under(self, keyword: str) -> list["Subschema"]:
        held = self.keywords.get(keyword, [])
        if isinstance(held, Subschema):
            return [held]
        return list(held.values() if isinstance(held, dict) else held)

    def in_place(self, keywords: tuple[str, ...] = IN_PLACE) -> Iterator["Subschema"]:
        """This subschema and those that apply to the same value, nearest first."""
        found, known = [self], {self}
        for subschema in found:
            yield subschema
            for keyword in keywords:
                fresh = [child for child in subschema.under(keyword) if child not in known]
                found += fresh
                known.update(fresh)
