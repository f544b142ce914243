"""Compares a finished document with what the model wanted, and mends what is only spelling."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from closer import Path
from closer.strings.spelling import spell
from serve import work
from serve.decode.overrides.breaches import (
    ABSENT,
    OF_ITEMS,
    Breach,
    broken_rule,
    override_of,
    value_at,
    with_value,
)
from serve.decode.overrides.reading import Wish, parse, span_at
from serve.decode.overrides.spelling import as_number, means_the_same, respellings
from serve.decode.plan import Target

_MOST_LISTED = 16
_NOT_SPELLING = ("minLength", "maxLength", "not", *OF_ITEMS)
"""To meet these, `hunter2.` for `hunter2` is no respelling."""
_A_GRAMMAR = {"grammar": "the one in the tool's description"}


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
        value = value_at(written, path)
        if value is ABSENT or not text:
            continue
        wanted = _typed_as(value, text)
        breach = broken_rule(target, written, path, wanted, whole)
        exact = breach is not None and breach.override.keyword in _NOT_SPELLING
        if target.verbatim:
            if wanted == value:
                continue
            breach = breach and breach._replace(rule=_A_GRAMMAR)
        elif not exact and means_the_same(wanted, value, bool(breach and breach.listed)):
            continue
        if breach is None and not isinstance(value, list | dict):
            # It is valid, but not as generation spells it: 25e-2, or 5.0 for an integer.
            keyword = "format" if isinstance(value, str) else "type"
            breach = Breach(override_of(target, path, keyword, wanted), {})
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
        written = with_value(written, path, wanted)
    return Verdict(tuple(breaches.values()), _dumps(target, written), document)


def _mended(
    target: Target, document: bytes, path: Path, wanted: Any, breach: Breach
) -> bytes | None:
    """Under a mask, `03/25/2027` becomes the year 0325, and `null` becomes 0."""
    span = span_at(document, path)
    assert span is not None
    before, after = document[: span.start], document[span.end :]
    values = () if breach.override.keyword in _NOT_SPELLING else respellings(wanted, breach.listed)
    kept = (value for value in values if value == wanted or not target.verbatim)
    candidates = [before + text.encode() + after for text in _spellings(target, kept)]
    if wanted in (None, "") and path and isinstance(key := path[-1], str):  # It has no value.
        comma, colon = (separator.encode() for separator in target.separators)
        before = before.removesuffix(spell(key) + colon)
        if before.endswith(comma):
            candidates.append(before.removesuffix(comma) + after)
        elif before.endswith(b"{"):
            candidates.append(before + after.removeprefix(comma))
    return next((each for each in candidates if _could_be_written(target, each)), None)


def _spellings(target: Target, values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        yield _dumps(target, value)
        if isinstance(value, float):  # Under `maximum: 0.5`, no generated number begins with 1.
            yield f"{Decimal(repr(value)):f}"


def _could_be_written(target: Target, document: bytes) -> bool:
    """Valid is not enough: a retry or a resumed reply goes through it with the cursor."""
    cursor = target.cursor()
    work.charge(len(document))
    return cursor.feed(document) and cursor.complete


def _typed_as(written: Any, text: bytes) -> Any:
    """Quotes are spelling, so `"25000"` breaks `maximum` and not `type`."""
    wanted = parse(text)
    if (number := as_number(wanted)) is not None and isinstance(written, str):
        return wanted if isinstance(wanted, str) else text.decode()
    if number is not None and isinstance(wanted, str) and type(written) in (int, float):
        return parse(f"{number}".encode())
    return wanted


def _dumps(target: Target, document: Any) -> str:
    return json.dumps(document, ensure_ascii=False, separators=target.separators)
