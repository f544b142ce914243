"""Writes JSON arguments, whole or cut anywhere, as a model with tagged arguments would."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from closer import Option
from serve.model.dialects import Dialect

_LEXEME = re.compile(rb'(")((?:[^"\\]+|\\[^u]|\\u.{4})*)("?)|([{[])|([}\]])|(,)|(:)|[^"{}[\],:]+')
_ESCAPE = re.compile(rb"\\[^u]|\\u.{4}")

PYTHON_LITERALS = {b"true": b"True", b"false": b"False", b"null": b"None"}


@dataclass(frozen=True)
class TagSyntax:
    """A dialect's tags, packed."""

    before_key: bytes
    before_value: bytes
    after_value: bytes
    ending: bytes
    """What follows the last argument, up to the end of the call."""
    python_literals: bool = False

    @classmethod
    def of(cls, dialect: Dialect, pack: Callable[[str], bytes]) -> "TagSyntax | None":
        if (tags := dialect.tags) is None:
            return None
        texts = (tags.before_key, tags.before_value, tags.after_value, dialect.ending)
        before_key, before_value, after_value, ending = map(pack, texts)
        return cls(before_key, before_value, after_value, ending, tags.python_literals)

    def write(self, arguments: bytes) -> bytes:
        """Without `ending`. What a prefix gives is a prefix of what the whole gives."""
        return b"".join(self._pieces(arguments))

    def _pieces(self, arguments: bytes) -> Iterator[bytes]:
        depth, in_key, in_literal = 0, True, False
        for lexeme in _LEXEME.finditer(arguments):
            opened, content, closed, opens, closes, comma, colon = lexeme.groups()
            depth += bool(opens)
            if depth > 1:
                in_literal = True
                yield lexeme[0]
            elif opened:
                yield self.before_key if in_key else b""
                yield _ESCAPE.sub(_unescape, content)
                if not closed:
                    return
                yield self.before_value if in_key else self.after_value
            elif comma or closes:
                yield self.after_value if in_literal else b""
                in_key, in_literal = True, False
            elif colon:
                in_key = False
            elif not opens and (literal := lexeme[0].strip()):
                in_literal = True
                yield literal
            depth -= bool(closes)


def in_tags(
    syntax: TagSyntax, before: bytes, options: Sequence[Option]
) -> tuple[bytes, list[Option]]:
    """The arguments up to the decision, and its options. "Any string" is left with no text."""
    texts = [text for option in options for text in option.texts]
    # A key's opening tag belongs to the syntax, as its opening quote does.
    written = syntax.write(before + b'"' * all(text.startswith(b'"') for text in texts))
    in_python = syntax.python_literals and written.endswith(syntax.before_value)

    def spellings(text: bytes) -> Iterator[bytes]:
        # Only what follows 1 tells it from 10.
        ended = text + b"," * any(rival != text and rival.startswith(text) for rival in texts)
        if spelled := syntax.write(before + ended)[len(written) :]:
            yield spelled
        if in_python and text in PYTHON_LITERALS:
            yield PYTHON_LITERALS[text]

    return written, [
        Option(option.value, tuple(each for text in option.texts for each in spellings(text)))
        for option in options
    ]


def _unescape(escape: re.Match[bytes]) -> bytes:
    return str(json.loads(b'"%s"' % escape[0])).encode()
