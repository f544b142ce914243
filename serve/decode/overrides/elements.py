"""Turns elements that the model wrote with no mask into JSON, as far as they go."""

import json
import re
from itertools import pairwise

from closer import Path
from serve.model.arguments import ElementSyntax

_SCALAR = re.compile(rb"-?[0-9][0-9.eE+-]*|true|false|null")


def elements_as_json(
    syntax: ElementSyntax, text: bytes, document: bytes, path: Path, is_string: bool
) -> bytes:
    """`document` is the JSON up to the refused byte, and `is_string` tells of the value there."""
    wanted = path[-1].encode() if path and isinstance(path[-1], str) else syntax.item
    pieces, closers = [b"{"], [b"}"]
    tags = [each.partition(b">") for each in text.split(syntax.top.keys[0].opener)[1:]]
    for (name, whole, raw), (following, is_whole, _) in pairwise([*tags, (b"", b"", b"")]):
        if name.startswith(b"/"):
            pieces.append(closers.pop() + b" ")
        elif whole:
            pieces.append(b"," * (pieces[-1] not in (b"{", b"[")))
            pieces.append((_quoted(name) + b":") * (closers[-1] == b"}"))
            if raw or following.startswith(b"/"):
                in_quotes = (is_string and name == wanted) or _quoted(raw) in document
                pieces.append(_leaf(raw, in_quotes, following.startswith(b"/"), document))
                closers.append(b"")
            elif is_whole:
                pieces.append(b"[" if following == syntax.item else b"{")
                closers.append(b"]" if following == syntax.item else b"}")
        if not closers:
            break
    return b"".join(pieces)


def _leaf(raw: bytes, in_quotes: bool, closed: bool, document: bytes) -> bytes:
    if raw == b"null" or (not in_quotes and _SCALAR.fullmatch(raw)):
        return raw
    if not (raw or in_quotes) and document.endswith((b"[", b"{")):
        return b"[]" if document.endswith(b"[") else b"{}"
    return _quoted(raw) if closed else _quoted(raw)[:-1]


def _quoted(raw: bytes) -> bytes:
    return json.dumps(raw.decode(errors="replace"), ensure_ascii=False).encode()
