"""Picks one value out of the text that the model writes with no mask, which need not be JSON."""

import json
import re
from typing import Any, NamedTuple

import pydantic_core

from closer import Path
from serve.matching.tags import TagSyntax

_LEXEME = re.compile(rb'"(?:[^"\\]+|\\.)*+("?)|[][{}]|[^][{}",:\s]+', re.DOTALL)


class Wish(NamedTuple):
    """What the model wanted to write in place of a restricted value."""

    path: Path
    text: bytes
    whole: bool


def parse(text: bytes) -> Any:
    """What is not JSON, such as `007` or `None`, stays text."""
    try:
        return pydantic_core.from_json(text, allow_inf_nan=False, allow_partial="trailing-strings")
    except ValueError:
        return text.decode(errors="replace").strip("\"'")


def wish_in_json(text: bytes, refused: int, path: Path) -> Wish:
    """`text` is a document, and `refused` the offset of its first illegal byte."""
    opened: list[int] = []
    for lexeme in _LEXEME.finditer(text):
        start, first = lexeme.start(), lexeme[0][:1]
        if first in b"[{":
            opened.append(start)
            continue
        if first in b"]}" and opened:
            start = opened.pop()
        # A number shows that it has ended only by the byte after it.
        last = lexeme.end() - (first in b'"]}')
        if last >= refused and len(opened) <= len(path):
            whole = bool(lexeme[1]) if first == b'"' else last < len(text)
            return Wish(path[: len(opened)], text[start : lexeme.end()], whole)
    return Wish(path, text[opened[len(path)] :] if len(opened) > len(path) else b"", False)


def wish_in_tags(
    text: bytes, refused: int, path: Path, tags: TagSyntax, is_string: bool, document: bytes
) -> Wish:
    """`text` is a call with tagged arguments, and `document` its JSON up to the refused byte."""
    # Between two arguments, the wish is for the next one, or for none.
    between = not path and not is_string
    reach = len(tags.before_key)
    key_at = (
        text.find(tags.before_key, max(0, refused - reach))
        if between
        else text.rfind(tags.before_key, 0, refused)
    )
    head, begun, rest = text[key_at if key_at >= 0 else len(text) :].partition(tags.before_value)
    lead, closing, _ = tags.after_value.partition(tags.after_value.strip())
    raw, ended, _ = rest.partition(closing)
    raw = raw.removesuffix(lead)
    if not path:
        key = head[reach:].decode(errors="replace")
        members = parse(document) | ({key: parse(raw)} if begun else {})
        return Wish((), json.dumps(members).encode(), bool(ended))
    if len(path) > 1:
        inner = wish_in_json(raw, refused - (len(text) - len(rest)), path[1:])
        return Wish((path[0], *inner.path), inner.text, inner.whole or bool(ended))
    as_string = json.dumps(raw.decode(errors="replace")).encode()
    return Wish(path, as_string if is_string else raw.strip(), bool(ended))
