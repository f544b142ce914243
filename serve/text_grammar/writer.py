"""Writes an expression in the syntax that ECMA-262, Python and Rust read alike.

It uses no flag, lookaround, `.` or shorthand that they differ on.
"""

from functools import cache

from closer import work
from closer.limits import MAX_PATTERN_CHARS
from closer.strings import charset
from closer.strings.charset import CharSet
from serve.text_grammar.expressions import Chars, Choice, Expression, Repeat, Sequence
from serve.text_grammar.rust_regex import SHORTHANDS, with_properties

_QUANTIFIERS = {(0, None): "*", (1, None): "+", (0, 1): "?"}
_MANY_RANGES = 50


def write(expression: Expression) -> str:
    """Raises `OverflowError` past the longest pattern."""
    spelled = cache(_class)

    @cache
    def visit(part: Expression) -> str:
        match part:
            case Chars(chars):
                return spelled(chars)
            case Repeat(body, least, most):
                text = visit(body) if isinstance(body, Chars | Choice) else f"(?:{visit(body)})"
                counts = f"{{{least}}}" if least == most else f"{{{least},{most or ''}}}"
                return text + _QUANTIFIERS.get((least, most), counts)
        assert isinstance(part, Sequence | Choice)
        texts = list(map(visit, part.parts))
        size = sum(map(len, texts))
        work.spend(len(texts) + size // 100)
        if size > MAX_PATTERN_CHARS:
            raise OverflowError
        return "".join(texts) if isinstance(part, Sequence) else f"(?:{'|'.join(texts)})"

    return f"^{visit(expression)}$"


def _class(chars: CharSet) -> str:
    work.spend(10 + 10 * len(chars))
    if charset.size(chars) == 1:
        return _literal(chars[0][0], "^$.|?*+()[]{}\\")
    if not (others := charset.invert(chars)):
        return r"[\s\S]"
    return min(f"[{_members(chars)}]", f"[^{_members(others)}]", key=len)


def _members(chars: CharSet) -> str:
    named = ""
    for names in SHORTHANDS.values():
        if len(chars) > _MANY_RANGES and not charset.subtract(with_properties(names), chars):
            chars = charset.subtract(chars, with_properties(names))
            named += "".join(rf"\p{{{name}}}" for name in names)
    special = "[]\\^-"
    return named + "".join(
        _literal(low, special) + (f"-{_literal(high, special)}" if high > low else "")
        for low, high in chars
    )


def _literal(code: int, special: str) -> str:
    char = chr(code)
    if char in "\t\n\r":
        return repr(char)[1:-1]
    if code < 0x20 or char in "&~\x7f":  # In a class, Rust reads && and ~~ as operators.
        return rf"\x{code:02x}"
    return "\\" + char if char in special else char
