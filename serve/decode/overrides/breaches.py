"""Names the keyword that forbids a value, by validating the document with that value in it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from closer import Path
from closer.errors import pointer_to
from serve.decode.plan import Target
from serve.events import Override

ABSENT = object()
OF_ITEMS = ("uniqueItems", "contains", "minContains", "maxContains")
_LISTING = ("enum", "const")
_RESTRICTING = (  # If a value breaks several, the first is named.
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "format"),
    *("pattern", "minLength", "maxLength", "minItems", "maxItems", *OF_ITEMS, "minProperties"),
    *("maxProperties", "propertyNames", "not", *_LISTING, "type", "additionalProperties"),
)
_OF_THE_WHOLE = ("minItems", "minProperties", "contains", "minContains")


class Breach(NamedTuple):
    override: Override
    rule: dict[str, Any] | None
    """The keyword with its value. None if no value could have fitted."""
    listed: Sequence[Any] = ()
    """The values that the schema lists there."""


def broken_rule(
    target: Target, written: Any, path: Path, wanted: Any, whole: bool
) -> Breach | None:
    errors = list(_leaves(target.schema.validator.errors(with_value(written, path, wanted))))
    listed = [  # Each branch of a union lists its own.
        value
        for error in errors
        if error.kind.name in _LISTING and _shared_steps(error, path) == len(path) == _depth(error)
        for value in getattr(error.kind, "options", None) or error.kind.as_dict().values()
    ]
    for keyword in _RESTRICTING:
        for error in errors if whole or keyword not in _OF_THE_WHOLE else ():
            depth = _depth(error)
            reaches = depth == len(path) or keyword in OF_ITEMS
            if error.kind.name == keyword and reaches and _shared_steps(error, path) == depth:
                rule = _rule(error, listed)
                override = override_of(target, path[:depth], next(iter(rule)), error.instance)
                return Breach(override, rule, listed)
    for error in errors:  # A key or an item that no value fits.
        if _shared_steps(error, path) == len(path) < _depth(error):
            step = error.instance_path[len(path)]
            step = f"{step}" if isinstance(wanted, dict) else step
            member, value = (*path, step), value_at(wanted, (step,))
            if value is not ABSENT and value_at(written, member) is ABSENT:
                keyword = "false" if error.kind.name == "falseSchema" else error.kind.name
                return Breach(override_of(target, member, keyword, value), None)
    return None


def _depth(error: Any) -> int:
    return len(error.instance_path)


def _shared_steps(error: Any, path: Path) -> int:
    """The steps that their paths share. The validator gives a key of digits as a number."""
    steps = zip(error.instance_path, path, strict=False)
    return len(list(takewhile(lambda pair: f"{pair[0]}" == f"{pair[1]}", steps)))


def _leaves(errors: Any) -> Iterator[Any]:
    """Of a union's branches, those that come nearest to fitting are first."""
    for error in errors:
        if error.kind.name in ("anyOf", "oneOf"):
            for branch in sorted(error.kind.context, key=len):
                yield from _leaves(branch)
        else:
            yield error


def _rule(error: Any, listed: list[Any]) -> dict[str, Any]:
    keyword = error.kind.name
    if keyword in _LISTING and listed:
        return {"const": listed[0]} if keyword == "const" and len(listed) == 1 else {"enum": listed}
    if keyword == "propertyNames":
        return {keyword: next((_rule(leaf, []) for leaf in _leaves([error.kind.error])), {})}
    if keyword == "pattern":
        return {keyword: error.kind.message}
    if keyword == "additionalProperties":
        return {keyword: False}
    value: Any = next(iter(error.kind.as_dict().values()), True)
    return {keyword: value[0] if keyword == "type" and len(value) == 1 else value}


def override_of(target: Target, path: Path, keyword: str, wanted: Any) -> Override:
    text = wanted if isinstance(wanted, str) else json.dumps(wanted, ensure_ascii=False)
    return Override(target.tool, pointer_to(*path), keyword, text)


def value_at(document: Any, path: Path) -> Any:
    with suppress(LookupError, TypeError):
        for step in path:
            document = document[step]
        return document
    return ABSENT


def with_value(document: Any, path: Path, value: Any) -> Any:
    """A copy with that value in place of the one at `path`, if there is one."""
    if not path:
        return value
    if not isinstance(document, list | dict) or value_at(document, path[:1]) is ABSENT:
        return document
    changed: Any = document.copy()
    changed[path[0]] = with_value(changed[path[0]], path[1:], value)
    return changed
