"""What a schema says of an object's keys without asserting anything."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from closer.schema.forms import is_json, is_names

ABOUT_OTHER_KEYS = ("additionalProperties", "patternProperties", "propertyNames")
_BRANCHES = ("allOf", "anyOf", "oneOf", "if", "then", "else")


class KeyNotes(NamedTuple):
    names: frozenset[str] = frozenset()
    invites: bool = False  # Keys of any name are expected.


def key_notes(schema: dict[str, Any], in_force: dict[str, Any]) -> KeyNotes | None:
    """A keyword that the draft ignores, as beside `$ref`, still shows what its author expects."""
    ignored = {keyword: schema[keyword] for keyword in schema.keys() - in_force.keys()}
    lists = list(_key_lists(ignored))
    if isinstance(discriminator := schema.get("discriminator"), dict):
        lists.append([discriminator.get("propertyName")])
    if schema.get("x-kubernetes-embedded-resource") is True:
        lists.append(["apiVersion", "kind", "metadata"])
    names = frozenset(name for names in filter(is_names, lists) for name in names or ())
    invites = schema.get("x-kubernetes-preserve-unknown-fields") is True or any(
        ignored.get(keyword, False) is not False
        for keyword in (*ABOUT_OTHER_KEYS, "unevaluatedProperties")
    )
    return KeyNotes(names, invites) if names or invites else None


def samples(schema: dict[str, Any]) -> list[Any]:
    """The objects and arrays that a schema shows as its default or as examples."""
    examples = schema.get("examples")
    shown = [schema.get("default"), schema.get("example")]
    shown += examples if isinstance(examples, list) else []
    return [value for value in shown if value and isinstance(value, dict | list) and is_json(value)]


def _key_lists(unread: Any) -> Iterator[Any]:
    """The lists of keys in keywords whose form nothing has checked."""
    if isinstance(unread, list):
        for branch in unread:
            yield from _key_lists(branch)
    elif isinstance(unread, dict):
        yield unread.get("required")
        for keyword in ("properties", "dependentRequired", "dependentSchemas"):
            if isinstance(held := unread.get(keyword), dict):
                yield list(held)
                if keyword != "properties":
                    yield from held.values()
                    yield from _key_lists(list(held.values()))
        for keyword in _BRANCHES:
            yield from _key_lists(unread.get(keyword))
