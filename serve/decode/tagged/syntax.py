"""Writes JSON arguments, whole or cut anywhere, as a model with tagged arguments would."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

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


def _unescape(escape: re.Match[bytes]) -> bytes:
    return str(json.loads(b'"%s"' % escape[0])).encode()
