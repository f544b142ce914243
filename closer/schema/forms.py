"""The form that each keyword's value must have, for keywords that hold no subschema."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from closer.errors import SchemaError
from closer.limits import MAX_SCHEMA_CHARS, MAX_SCHEMA_DEPTH, MAX_SCHEMA_VALUES

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")


class Form(NamedTuple):
    fits: Callable[[Any], bool]
    wanted: str
    tidy: Callable[[Any], Any] = lambda value: value


def is_json(value: Any) -> bool:
    if isinstance(value, str):
        return value.isascii() or not any("\ud800" <= char <= "\udfff" for char in value)
    if isinstance(value, list):
        return all(map(is_json, value))
    if isinstance(value, dict):
        return all(map(is_json, value)) and all(map(is_json, value.values()))
    return value is None or isinstance(value, bool) or _is_number(value)


def is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(n, str) and is_json(n) for n in value)


def brief(value: Any) -> str:
    """A value as an error message shows it."""
    try:
        text = json.dumps(value, default=repr)
    except ValueError:  # Python will not print an integer of thousands of digits.
        return "so long a number"
    return text if len(text) <= 40 else text[:37] + "..."


def survey(schema: Any) -> set[str]:
    """Refuse a schema that is too large or too deep to read. Returns every key in it."""
    keys: set[str] = set()
    level: list[tuple[Any, int]] = [(schema, 0)]  # Each value, and the length of its pointer.
    values = text = 0
    for _ in range(MAX_SCHEMA_DEPTH):
        below: list[tuple[Any, int]] = []
        values += len(level)
        for value, pointer in level:
            text += pointer + (len(value) if isinstance(value, str) else 0)
            if isinstance(value, dict):
                if strays := [key for key in value if not isinstance(key, str)]:
                    raise SchemaError("", "", f"the key {strays[0]!r} is not a string; quote it")
                keys.update(value)
                below += [(member, pointer + len(key)) for key, member in value.items()]
            elif isinstance(value, list):
                below += [(item, pointer) for item in value]
            if values + len(below) > MAX_SCHEMA_VALUES or text > MAX_SCHEMA_CHARS:
                size = f"{MAX_SCHEMA_VALUES:,} JSON values or {MAX_SCHEMA_CHARS:,} characters"
                raise SchemaError("", "", f"the schema holds over {size}; split it")
        if not below:
            return keys
        level = below
    reason = f"the schema nests over {MAX_SCHEMA_DEPTH} levels deep; flatten it with $defs"
    raise SchemaError("", "", reason)


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= 1024


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value == int(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


_NUMBER = Form(_is_number, "a number that a double can hold")
_EXCLUSIVE = Form(
    lambda value: _is_number(value) or isinstance(value, bool), "a number that a double can hold"
)
# No document is longer than 2^53 of anything, and validators take no more.
_COUNT = Form(_is_count, "a whole number, 0 or more", lambda value: min(int(value), 2**53))
_FLAG = Form(lambda value: isinstance(value, bool), "true or false")

FORMS: dict[str, Form] = {
    "type": Form(
        lambda value: value != [] and all(name in TYPES for name in _listed(value)),
        f"one or more of {', '.join(TYPES)}",
        lambda value: _distinct(_listed(value)),
    ),
    "enum": Form(lambda value: isinstance(value, list) and is_json(value), "a list of JSON values"),
    "const": Form(is_json, "a JSON value"),
    "nullable": _FLAG,
    "minimum": _NUMBER,
    "maximum": _NUMBER,
    "exclusiveMinimum": _EXCLUSIVE,
    "exclusiveMaximum": _EXCLUSIVE,
    "multipleOf": Form(lambda value: _is_number(value) and value > 0, "a number above 0"),
    "minLength": _COUNT,
    "maxLength": _COUNT,
    "minItems": _COUNT,
    "maxItems": _COUNT,
    "minContains": _COUNT,
    "maxContains": _COUNT,
    "uniqueItems": _FLAG,
    "minProperties": _COUNT,
    "maxProperties": _COUNT,
    "required": Form(is_names, "a list of key names, on the object that has them", _distinct),
    "dependentRequired": Form(
        lambda value: (
            isinstance(value, dict) and is_json(value) and all(map(is_names, value.values()))
        ),
        "an object of lists of key names",
        lambda value: {name: _distinct(names) for name, names in value.items()},
    ),
}
