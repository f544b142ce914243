"""Compares a finished document with what the model wanted, and names the rules that bent it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from closer import Path
from closer.errors import pointer_to
from closer.strings.spelling import spell
from serve.decode.overrides.reading import Wish, parse, span_at
from serve.decode.overrides.spelling import as_number, means_the_same, respellings
from serve.decode.plan import Target
from serve.events import Override

_MOST_LISTED = 16
_OF_ITEMS = ("uniqueItems", "contains", "minContains", "maxContains")
_RESTRICTING = (  # If a value breaks several, the first is named.
    *("enum", "const", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems", *_OF_ITEMS),
    *("minProperties", "maxProperties", "propertyNames", "not", "type"),
)
_ABSENT = object()


class Breach(NamedTuple):
    override: Override
    rule: dict[str, Any] | None
    """The keyword with its value. None if no value could have fitted."""


@dataclass(frozen=True)
class Verdict:
    breaches: tuple[Breach, ...]
    wanted: str
    """The document, with the values that the model wanted."""
    mended: bytes
    """The document, with what the model meant wherever the schema takes that in other words."""


def judge(target: Target, document: bytes, wishes: Sequence[Wish], fixed: int) -> Verdict:
    """The first `fixed` bytes cannot be mended."""
    written, unmet = json.loads(document), list[tuple[Path, Any]]()
    breaches: dict[str, Breach] = {}
    for path, text, whole in wishes:
        value = _at(written, path)
        if value is _ABSENT or not text or means_the_same(parse(text), value):
            continue
        wanted = _typed_as(value, text)
        breach = _broken_rule(target, written, path, wanted) or _unwritable(
            target, written, path, parse(text)
        )
        if breach is None:
            continue
        mended = _mended(target, document, path, wanted, breach) if whole else None
        if mended and mended[:fixed] == document[:fixed]:
            document, written = mended, json.loads(mended)
        else:
            breaches.setdefault(breach.override.pointer, breach)
            unmet.append((path, wanted))
        if len(breaches) == _MOST_LISTED:
            break
    for path, wanted in unmet:
        written = _with(written, path, wanted)
    return Verdict(tuple(breaches.values()), _dumps(target, written), document)


def _mended(
    target: Target, document: bytes, path: Path, wanted: Any, breach: Breach
) -> bytes | None:
    """Under a mask, `03/25/2027` becomes the year 0325, and `null` becomes 0."""
    span, rule = span_at(document, path), breach.rule or {}
    assert span is not None
    before, after = document[: span.start], document[span.end :]
    listed = [rule["const"]] if "const" in rule else rule.get("enum", ())
    # Text is not squeezed or padded to fit.
    values = () if rule.keys() & {"minLength", "maxLength"} else respellings(wanted, listed)
    candidates = [before + _dumps(target, value).encode() + after for value in values]
    if wanted in (None, "") and path and isinstance(key := path[-1], str):  # It has no value.
        comma, colon = (separator.encode() for separator in target.separators)
        before = before.removesuffix(spell(key) + colon)
        if before.endswith(comma):
            candidates.append(before.removesuffix(comma) + after)
        elif before.endswith(b"{"):
            candidates.append(before + after.removeprefix(comma))
    is_valid = target.schema.validator.is_valid
    return next((each for each in candidates if is_valid(json.loads(each))), None)


def _typed_as(written: Any, text: bytes) -> Any:
    """Quotes are spelling, so `"25000"` breaks `maximum` and not `type`."""
    wanted = parse(text)
    if (number := as_number(wanted)) is not None and isinstance(written, str):
        return wanted if isinstance(wanted, str) else text.decode()
    if number is not None and isinstance(wanted, str) and type(written) in (int, float):
        return parse(f"{number}".encode())
    return wanted


def _broken_rule(target: Target, written: Any, path: Path, wanted: Any) -> Breach | None:
    errors = list(_leaves(target.schema.validator.iter_errors(_with(written, path, wanted))))
    for keyword in _RESTRICTING:
        for error in errors:
            place = tuple(error.instance_path)
            around = keyword in _OF_ITEMS and place == path[: len(place)]
            if error.kind.name == keyword and (place == path or around):
                rule = _rule(error, errors)
                return Breach(_override(target, place, next(iter(rule)), error.instance), rule)
    for error in errors:  # A key or an item that no value fits.
        member = tuple(error.instance_path[: len(path) + 1])
        if member[:-1] == path and member != path and _at(written, member) is _ABSENT:
            keyword = "false" if error.kind.name == "falseSchema" else error.kind.name
            return Breach(_override(target, member, keyword, _at(wanted, member[-1:])), None)
    return None


def _unwritable(target: Target, written: Any, path: Path, wanted: Any) -> Breach | None:
    """A valid scalar that generation does not offer, such as 5.0 for an integer."""
    value, document = _at(written, path), _dumps(target, _with(written, path, wanted))
    if isinstance(value, list | dict) or target.cursor().feed(document.encode()):
        return None
    keyword = "format" if isinstance(value, str) else "type"
    return Breach(_override(target, path, keyword, wanted), {})


def _leaves(errors: Any) -> Iterator[Any]:
    """Of a union's branches, those that come nearest to fitting are first."""
    for error in errors:
        if error.kind.name in ("anyOf", "oneOf"):
            for branch in sorted(error.kind.context, key=len):
                yield from _leaves(branch)
        else:
            yield error


def _rule(error: Any, errors: list[Any]) -> dict[str, Any]:
    keyword = error.kind.name
    if keyword == "propertyNames":
        return {keyword: _rule(error.kind.error, [error.kind.error])}
    if keyword not in ("enum", "const"):
        value: Any = next(iter(error.kind.as_dict().values()), True)
        return {keyword: value[0] if keyword == "type" and len(value) == 1 else value}
    listed = [  # Each branch of a union lists its own.
        value
        for other in errors
        if other.instance_path == error.instance_path and other.kind.name in ("enum", "const")
        for value in getattr(other.kind, "options", None) or [*other.kind.as_dict().values()]
    ]
    return {"const": listed[0]} if keyword == "const" and len(listed) == 1 else {"enum": listed}


def _override(target: Target, path: Path, keyword: str, wanted: Any) -> Override:
    text = wanted if isinstance(wanted, str) else json.dumps(wanted, ensure_ascii=False)
    return Override(target.tool, pointer_to(*path), keyword, text)


def _dumps(target: Target, document: Any) -> str:
    return json.dumps(document, ensure_ascii=False, separators=target.separators)


def _at(document: Any, path: Path) -> Any:
    with suppress(LookupError, TypeError):
        for step in path:
            document = document[step]
        return document
    return _ABSENT


def _with(document: Any, path: Path, value: Any) -> Any:
    """A copy with that value in place of the one at `path`, if there is one."""
    if not path:
        return value
    if not isinstance(document, list | dict) or _at(document, path[:1]) is _ABSENT:
        return document
    changed: Any = document.copy()
    changed[path[0]] = _with(changed[path[0]], path[1:], value)
    return changed
