"""Random schemas and values, drawn from pools small enough that keywords often interact."""

from collections.abc import Callable
from random import Random
from typing import Any

_KEYS = ["a", "b", "ab", "c1", "", "é", 'q"']
_STRINGS = [*_KEYS, "aa", "abc", "B", "1", "a\n", "😀", "a/b", "2024-02-29", "1.2.3.4", "a@b.c"]
_NUMBERS = [0, 1, 2, 3, -1, -7, 10, 12, 100, 0.5, 1.5, -0.25, 0.1, 0.07, 19.99, 1e-7, 2**63, 1e14]
_TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
_PATTERNS = [
    "^a",
    "b$",
    "^[a-c]*$",
    r"\d",
    "^(ab|c1)+$",
    "^.?$",
    r"^(?!a)(?!.*bb)\w{1,3}$",
    r"^\p{L}+$",
    "^(é|😀|aaa){1,2}$",
    r'^["\n\\/]{2}$',
    r"(?<!\w)a(?!\w)",
    "^[ab]{2,20}$",
]
_FORMATS = ["date", "time", "ipv4", "uuid", "email", "hostname", "uri", "duration", "json-pointer"]


def random_value(rng: Random, depth: int = 2) -> Any:
    match rng.randrange(5 if depth else 3):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice(_NUMBERS)
        case 2:
            return rng.choice(_STRINGS)
        case 3:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case _:
            return {
                key: random_value(rng, depth - 1) for key in rng.sample(_KEYS, rng.randrange(4))
            }


def random_schema(rng: Random) -> dict[str, Any]:
    """A draft 2020-12 schema. It may recurse, and it may fit no value."""
    return {**_Drawer(rng).schema(3, True), "$defs": {"d": _Drawer(rng).schema(2, False)}}


class _Drawer:
    def __init__(self, rng: Random) -> None:
        self.rng = rng

    def schema(self, depth: int, may_refer: bool, kind: str | None = None) -> dict[str, Any]:
        """`may_refer` is false wherever a reference could loop without entering a value."""
        rng = self.rng
        kind = kind or rng.choice(_TYPES + ["object", "array"] * depth)
        schema: dict[str, Any] = {}
        if rng.random() < 0.75:
            schema["type"] = kind if rng.random() < 0.85 else sorted({kind, rng.choice(_TYPES)})
        own = self._typed(kind, depth)
        for keyword in rng.sample(sorted(own), min(len(own), rng.randrange(4))):
            schema[keyword] = own[keyword]()
        general = self._general(kind, depth, may_refer)
        while rng.random() < 0.35:
            schema.update(rng.choice(general)())
        return schema

    def _member(self, depth: int) -> Any:
        roll = self.rng.random()
        if roll < 0.1:
            return roll < 0.05
        if roll < 0.17:
            return {"$ref": self.rng.choice(["#", "#/$defs/d"])}
        if roll < 0.3 or depth <= 0:
            return self.rng.choice([{"type": self.rng.choice(_TYPES)}, self._enum()])
        return self.schema(depth - 1, True)

    def _enum(self) -> dict[str, Any]:
        return {"enum": [random_value(self.rng, 1) for _ in range(self.rng.randint(1, 4))]}

    def _keys(self) -> list[str]:
        return self.rng.sample(_KEYS, self.rng.randint(1, 3))

    def _typed(self, kind: str, depth: int) -> dict[str, Callable[[], Any]]:
        rng = self.rng

        def member() -> Any:
            return self._member(depth)

        def count() -> int:
            return rng.randrange(4)

        if kind in ("integer", "number"):
            bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
            return {
                **dict.fromkeys(bounds, lambda: rng.choice(_NUMBERS)),
                "multipleOf": lambda: rng.choice([2, 3, 10, 0.5, 0.01, 0.25, 1.5]),
            }
        if kind == "string":
            return {
                **dict.fromkeys(("minLength", "maxLength"), count),
                "pattern": lambda: rng.choice(_PATTERNS),
                "format": lambda: rng.choice(_FORMATS),
            }
        if kind == "array":
            return {
                **dict.fromkeys(("minItems", "maxItems", "minContains", "maxContains"), count),
                **dict.fromkeys(("items", "contains", "unevaluatedItems"), member),
                "prefixItems": lambda: [member() for _ in range(rng.randint(1, 2))],
                "uniqueItems": lambda: True,
            }
        if kind == "object":
            return {
                **dict.fromkeys(("minProperties", "maxProperties"), count),
                **dict.fromkeys(("additionalProperties", "unevaluatedProperties"), member),
                "properties": lambda: {key: member() for key in self._keys()},
                "required": self._keys,
                "patternProperties": lambda: {p: member() for p in rng.sample(_PATTERNS, 2)},
                "propertyNames": lambda: self.schema(0, False, "string"),
                "dependentRequired": lambda: {rng.choice(_KEYS): self._keys()},
                "dependentSchemas": lambda: {rng.choice(_KEYS): self.schema(0, False, "object")},
            }
        return {}

    def _general(self, kind: str, depth: int, may_refer: bool) -> list[Callable[[], Any]]:
        rng = self.rng

        def branch() -> dict[str, Any]:
            return self.schema(depth - 1, may_refer, kind if rng.random() < 0.7 else None)

        def branches() -> list[dict[str, Any]]:
            return [branch() for _ in range(rng.randint(1, 3))]

        general: list[Callable[[], Any]] = [self._enum, lambda: {"default": random_value(rng)}]
        if may_refer:
            general.append(lambda: {"$ref": "#/$defs/d"})
        if depth > 0:
            general += [
                lambda: {"allOf": branches()},
                lambda: {"anyOf": branches()},
                lambda: {"oneOf": branches()},
                lambda: {"not": branch()},
                lambda: {"if": branch(), "then": branch(), "else": branch()},
            ]
        return general
