"""Picks one value out of the text that the model writes with no mask, which need not be JSON."""

import json
import re
from typing import Any, NamedTuple

import pydantic_core

from closer import Path
from serve.model.arguments import ArgumentSyntax

_LEXEME = re.compile(rb'"(?:[^"\\]+|\\.)*+("?)|[][{}]|[^][{}",:\s]+', re.DOTALL)


class Wish(NamedTuple):
    """What the model wanted to write in place of a restricted value."""

    path: Path
    text: bytes
    whole: bool


def parse(text: bytes) -> Any:
    """What is not JSON, such as `007` or `None`, stays text."""
    # A partial reading would also take `25,000` for 25.
    partial: Any = text.startswith((b'"', b"[", b"{")) and "trailing-strings"
    try:
        return pydantic_core.from_json(text, allow_inf_nan=False, allow_partial=partial)
    except ValueError:
        return text.decode(errors="replace").strip("\"'")


class Span(NamedTuple):
    start: int
    end: int
    whole: bool


def span_at(document: bytes, path: Path) -> Span | None:
    """Where the value at that path stands, or as much of it as there is."""
    at: list[str | int | None] = []  # The path of the next value. None stands for a key to come.
    start = None
    for lexeme in _LEXEME.finditer(document):
        first = lexeme[0][:1]
        if first in b"]}":
            del at[-1:]
        elif at and at[-1] is None:
            at[-1] = f"{parse(lexeme[0])}"
            continue
        else:
            start = lexeme.start() if start is None and tuple(at) == path else start
            if first in b"[{":
                at.append(0 if first == b"[" else None)
                continue
        if start is not None and len(at) == len(path):
            # A number shows that it has ended only by the byte after it.
            ended = first in b"]}" or lexeme[1] or (first != b'"' and lexeme.end() < len(document))
            return Span(start, lexeme.end(), bool(ended))
        if at:
            at[-1] = at[-1] + 1 if isinstance(at[-1], int) else None
    return None if start is None else Span(start, len(document), False)


def wish_in_json(document: bytes, path: Path) -> Wish:
    """If the model ends the container without that value, its wish is for the container."""
    if span := span_at(document, path):
        return Wish(path, document[span.start : span.end], span.whole)
    around = wish_in_json(document, path[:-1]) if path else None
    return around if around and around.whole else Wish(path, b"", False)


def wish_in_tags(
    text: bytes, refused: int, path: Path, syntax: ArgumentSyntax, is_string: bool, document: bytes
) -> Wish:
    """`text` is a call with tagged arguments, and `document` its JSON up to the refused byte."""
    key, string, other = syntax.top.keys[0], syntax.top.strings[0], syntax.top.others
    # Between two arguments, the wish is for the next one, or for none.
    between = not path and not is_string
    reach = len(key.opener)
    key_at = (
        text.find(key.opener, max(0, refused - reach))
        if between
        else text.rfind(key.opener, 0, refused)
    )
    head, begun, rest = text[key_at if key_at >= 0 else len(text) :].partition(key.closer)
    if string.opener:
        is_string = rest.startswith(string.opener)
        openers = (string.opener, *syntax.top.openers)
        rest = next((rest.removeprefix(each) for each in openers if rest.startswith(each)), b"")
    lead, closing, _ = other.closer.partition(other.closer.strip())
    raw, ended, _ = rest.partition(closing)
    raw = raw.removesuffix(lead)
    if not path:
        name = head[reach:].decode(errors="replace")
        members = parse(document) | ({name: parse(raw)} if begun else {})
        return Wish((), json.dumps(members).encode(), bool(ended))
    if len(path) > 1:
        inner = wish_in_json(raw, path[1:])
        return Wish((path[0], *inner.path), inner.text, inner.whole or bool(ended))
    if raw in (b"null", b"None"):
        return Wish(path, b"null", bool(ended))
    is_json = raw.strip() and (not is_string or raw[:1] == raw[-1:] == b'"')
    as_string = json.dumps(raw.decode(errors="replace")).encode()
    return Wish(path, raw.strip() if is_json else as_string, bool(ended))
