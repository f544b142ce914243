"""Checks what a cursor promises. A broken promise raises `BrokenPromiseError`."""

import json
from collections.abc import Iterator
from random import Random
from typing import Any

import jsonschema_rs

import closer

SEPARATORS = (", ", ": ")

_PUNCTUATION = b'",]}[{-.e\\'


class BrokenPromiseError(AssertionError):
    pass


def judge(schema: Any) -> jsonschema_rs.Validator:
    """A validator that checks formats and never fetches."""
    return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)


def spelled(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def accepts(shape: closer.Shape, document: bytes) -> bool:
    cursor = shape.cursor()
    return cursor.feed(document) and cursor.complete


def walk(cursor: closer.Cursor, rng: Random, steps: int) -> Iterator[bytes]:
    """Feed random legal bytes, and yield all that was fed at each position."""
    fed = b""
    for _ in range(steps):
        yield fed
        legal = cursor.legal_bytes()
        _require(bool(legal) or cursor.complete, "dead end", fed)
        choices = legal.translate(None, b"\t\n\r") if rng.random() < 0.1 else legal.lstrip()
        if not choices:
            return
        # Uniform bytes would seldom leave a string, or repeat a key or an item.
        favourites = [byte for byte in choices if byte in _PUNCTUATION or byte in b"ab01"]
        byte = bytes([rng.choice(favourites if favourites and rng.random() < 0.7 else choices)])
        _require(cursor.feed(byte), "a legal byte was refused", fed + byte)
        fed += byte
    yield fed


def check_closed(closed: closer.Closed, fed: bytes, validator: jsonschema_rs.Validator) -> None:
    _require(closed.text.encode() == fed + closed.suffix, "closing changed the prefix", fed)
    document = json.loads(closed.text, object_pairs_hook=_no_repeats)
    _require(validator.is_valid(document), f"closed to the invalid {closed.text!r}", fed)


def check_position(cursor: closer.Cursor, fed: bytes, validator: jsonschema_rs.Validator) -> None:
    """Closing works, with and without defaults, and the repairs point into the document."""
    for closed in (cursor.close(), cursor.close(defaults=True)):
        check_closed(closed, fed, validator)
        whole = cursor.copy()
        _require(whole.feed(closed.suffix) and whole.complete, "its own suffix was refused", fed)
        for repair in closed.repairs:
            value = json.loads(closed.text)
            for step in repair.pointer.split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                value = value[int(key) if isinstance(value, list) else key]
    _require(cursor.complete == (not cursor.close().suffix), "complete disagrees with close", fed)


def check_every_byte(cursor: closer.Cursor, fed: bytes) -> None:
    """`legal_bytes` is what `feed` takes, and no legal byte leads to a shorter completion.

    Holding at every position, the second proves by induction that `close` is shortest.
    """
    taken = {}
    for byte in range(256):
        after = cursor.copy()
        if after.feed(bytes([byte])):
            taken[byte] = after
    _require(bytes(taken) == cursor.legal_bytes(), "legal_bytes disagrees with feed", fed)
    if not cursor.complete:
        best = min((bytes([byte]) + after.close().suffix for byte, after in taken.items()), key=len)
        suffix = cursor.close().suffix
        _require(len(suffix) <= len(best), f"closed with {suffix!r}, not {best!r}", fed)


def check_decision(cursor: closer.Cursor, fed: bytes) -> None:
    """A decision's options are legal and distinct, and together cover every way to go on."""
    decision = cursor.decision()
    if decision is None:
        return
    texts = [text for option in decision.options for text in option.texts]
    distinct = len(decision.options) > 1 and len(set(texts)) == len(texts)
    _require(distinct, f"{decision} leaves nothing to decide", fed)
    _require(all(cursor.copy().feed(text) for text in texts), f"{decision} is not legal", fed)
    covered = {text[0] for text in texts} == set(cursor.legal_bytes()) - set(b"]}")
    _require(covered, f"{decision} misses a legal byte", fed)


def _no_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(members)) < len(members):
        raise BrokenPromiseError(f"a key repeats in {members!r}")
    return dict(members)


def _require(holds: bool, failure: str, fed: bytes) -> None:
    if not holds:
        raise BrokenPromiseError(f"{failure}, after {fed!r}")
