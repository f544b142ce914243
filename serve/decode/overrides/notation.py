"""Turns a notation that the model wrote with no mask into JSON, as far as it goes."""

import re

from closer import Path
from serve.matching.escapes import ESCAPED, PYTHON_ESCAPES
from serve.model.arguments import PYTHON_LITERALS, ArgumentSyntax

_JSON_KEY = re.compile(rb'"([^"\\]*)":')
_MUST_ESCAPE = re.compile(rb'["\\\0-\x1f]')
_PYTHON_CHARACTER = re.compile(rb'\\(.?)|["\0-\x1f]', re.DOTALL)
_PYTHON_STRING = re.compile(rb"""(["'])((?:\\.?|(?!\1).)*+)(\1?)""", re.DOTALL)
_WORD = re.compile(rb"[\w.+-]+|.", re.DOTALL)
_AS_JSON = {text: word for word, text in PYTHON_LITERALS.items()} | {b"(": b"["}
_CLOSERS = {b"{": b"}", b"[": b"]"}


def as_json(syntax: ArgumentSyntax, text: bytes, document: bytes, path: Path) -> bytes:
    """`text` follows the call's opening bracket. `document` and `path` name keys that are in it.

    What is no value in the notation is copied, and is no value in JSON either."""
    bare_key, quote = _bare_key(syntax, document, path), syntax.top.strings[0]
    bare_inside = syntax.nested == syntax.top
    pieces, brackets, at = [b"{"], [b"{"], 0
    while at < len(text) and brackets:
        key_is_due = brackets[-1] == b"{" and pieces[-1] in (b"{", b",")
        if key_is_due and (bare_inside or len(brackets) == 1) and (key := bare_key.match(text, at)):
            piece, at = b'"' + _escape(key[1]) + b'":' * len(key[2]), key.end()
        elif not quote.escapes and text.startswith(quote.opener, at):
            content, closed, rest = text[at + len(quote.opener) :].partition(quote.closer)
            piece, at = b'"' + _escape(content) + b'"' * bool(closed), len(text) - len(rest)
        elif string := _PYTHON_STRING.match(text, at):
            content = _PYTHON_CHARACTER.sub(_from_python, string[2])
            piece, at = b'"' + content + b'"' * len(string[3]), string.end()
        else:
            word = _WORD.match(text, at)
            assert word is not None
            piece, at = _AS_JSON.get(word[0], word[0]), word.end()
            if piece in _CLOSERS:
                brackets.append(piece)
            elif piece in (b")", b"]", b"}"):
                piece = _CLOSERS[brackets.pop()]
        pieces.append(piece)
    return b"".join(pieces)


def _bare_key(syntax: ArgumentSyntax, document: bytes, path: Path) -> re.Pattern[bytes]:
    """A key ends at the first sign, unless it is one of the known ones."""
    sign = syntax.top.keys[0].closer
    keys = {*_JSON_KEY.findall(document), *(f"{step}".encode() for step in path)}
    known = sorted((key for key in keys if re.search(rb"\W", key)), key=len, reverse=True)
    any_key = b"|".join([*map(re.escape, known), rb"(?![)}])[^%s]*" % sign])
    return re.compile(rb"\s*+(%s)(%s|\Z)" % (any_key, sign))


def _escape(raw: bytes) -> bytes:
    return _MUST_ESCAPE.sub(lambda found: ESCAPED[found[0][0]], raw)


def _from_python(found: re.Match[bytes]) -> bytes:
    if escaped := found[1]:
        return PYTHON_ESCAPES.get(escaped[0], _escape(found[0]))
    return b"" if escaped == b"" else _escape(found[0])
