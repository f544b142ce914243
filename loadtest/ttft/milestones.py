"""Finds, in a streamed document, the moments that matter, whichever server wrote it."""

import json
import re
from collections.abc import Collection, Sequence

import pydantic_core

import closer
from closer.errors import pointer_to
from loadtest.client.reply import Json, Piece

_WHITESPACE = b" \t\r\n"
_STRING = r'"(?:[^"\\]|\\.)*"'
_FIRST_KEY = re.compile(rf"\s*\{{\s*{_STRING}\s*:\s*")


def first_free_byte(pieces: Sequence[Piece], schema: Json, filled: Collection[str]) -> float | None:
    """When the model's first byte of a string or number that the schema leaves open arrived.

    A server can write punctuation, listed keys and enum values before it has a grammar, or before
    its model has run. `filled` points at values that it says the model never began."""
    try:
        shape = closer.compile(schema, extra_keys=False, on_unsupported="report")
    except closer.SchemaError:
        return None
    cursor = shape.cursor(separators=(",", ":"))
    written = bytearray()
    for piece in pieces:
        for byte in piece.text.encode(errors="replace"):
            is_open = cursor.open_ended and len(cursor.legal_bytes()) > 1
            is_legal = cursor.feed(bytes([byte]))
            if not is_legal and byte in _WHITESPACE:
                continue
            if not is_legal:
                return piece.seconds  # Only a model departs from the schema.
            if is_open and (_ends_in_string(written) or byte in b"-0123456789"):
                return piece.seconds if _open_pointers(written).isdisjoint(filled) else None
            written.append(byte)
    return None


def first_argument(pieces: Sequence[Piece]) -> float | None:
    """When the first top-level key and the whole of its value had arrived."""
    text = "".join(piece.text for piece in pieces)
    if not (key := _FIRST_KEY.match(text)):
        return None
    try:
        value, end = json.JSONDecoder().raw_decode(text, key.end())
    except (ValueError, RecursionError):
        return None
    if type(value) in (int, float):
        end += 1  # Only the next character tells that a number has ended.
    for piece in pieces:
        end -= len(piece.text)
        if end <= 0:
            return piece.seconds
    return None


def _ends_in_string(prefix: bytearray) -> bool:
    return b'"' in re.sub(_STRING.encode(), b"", prefix)


def _open_pointers(prefix: bytearray) -> set[str]:
    """Of the scalar that begins or goes on after `prefix`, and of each container around it."""
    ending = b'"' if _ends_in_string(prefix) else b"0"
    node = pydantic_core.from_json(prefix + ending, allow_partial=True)
    path: list[str | int] = []
    while node and isinstance(node, dict | list):
        step = next(reversed(node)) if isinstance(node, dict) else len(node) - 1
        path.append(step)
        node = node[step]
    return {pointer_to(*path[:depth]) for depth in range(len(path) + 1)}
