"""Respells an ECMA-262 pattern in the syntax that Python's parser and Rust's engine share.

Only single tokens change. `.`, `$`, `\\d`, `\\s` and `\\w` stay, and keep their ECMA meaning.
Under `(?i)`, each letter becomes the class of its cases.
"""

import re

from closer.errors import InexactError
from closer.strings import charset
from closer.strings.cases import in_any_case
from closer.strings.charset import WORD, CharSet
from closer.strings.unicode import characters_with

_ESCAPE = r"""\\(?:[pP]\{[\w=]{1,60}\}|u\{[0-9a-fA-F]{1,6}\}|c[A-Za-z]|x[0-9a-fA-F]{2}
    |u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|0[0-7]{0,2}|.)"""
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?P<members>(?:\\.|[^\]\\])*)(?P<bracket>\])?|\(\?<[^\W\d]\w*>"
    r"|\(\?(?P<flag>-?i)(?::|\)(?![*+?{]))|(?P<group>\((?!\?)|\(\?(?:[:=!]|<[=!]))|\(\?.?"
    r"|\{[0-9]+(?:,[0-9]*)?\}|[^\^$.|?*+]",
    re.VERBOSE | re.DOTALL,
)
_CLASS_MEMBER = re.compile(rf"{_ESCAPE}|.", re.VERBOSE | re.DOTALL)

_MAX_RESPELLED_CHARS = 100_000
_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8}
_SHORTHANDS = {r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"}
# Rust's own \b knows Unicode letters; ECMA's does not.
_BOUNDARIES = {
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}


def portable(pattern: str, *, case_flags: bool = False) -> str:
    """With `case_flags`, `(?i)` and `(?-i)` hold to the end of their group, as in Rust and PCRE."""
    size = len(pattern)
    blind = [False]  # For each open group, whether it ignores case.

    def respell(match: re.Match[str]) -> str:
        nonlocal size
        token = match[0]
        if token[0] == "(" and not token.endswith(")"):
            blind.append(blind[-1])
        if match["flag"] and case_flags:
            blind[-1] = match["flag"] == "i"
            token = "(?:" if token.endswith(":") else ""
        elif match["group"] or token == ")":
            if token == ")" and len(blind) > 1:
                blind.pop()
        elif match["members"] is None:
            token = _respell(token, blind[-1])
        elif match["bracket"]:
            token = _respell_class(match["members"], blind[-1])
        else:
            raise InexactError("has a [ that is never closed; close or escape it")
        size += len(token)
        if size > _MAX_RESPELLED_CHARS:
            raise InexactError("names too many Unicode properties; repeat one with a count", size)
        return token

    return _TOKEN.sub(respell, pattern)


def property_names(pattern: str) -> set[str]:
    """The Unicode properties that `portable` will have to look up."""
    return set(re.findall(r"\\[pP]\{([\w=]{1,60})\}", pattern))


def _respell(token: str, blind: bool) -> str:
    if (token in _SHORTHANDS and not blind) or (token[0] == "{" and len(token) > 1):
        return token
    if token in _BOUNDARIES:
        return _BOUNDARIES[token]
    if token.startswith("(?<") and token.endswith(">"):
        return "("
    if token[0] == "(":
        raise InexactError(f"has {token}, but ECMA-262 has no such group or flag; spell it out")
    member = _member(token, blind)
    if isinstance(member, str):
        return f"[{member}]"
    if blind and charset.size(cases := in_any_case(((member, member),))) > 1:
        return _bracket(cases)
    return _bracket(()) if 0xD800 <= member <= 0xDFFF else _literal(member, "^$.|?*+()[]{}\\")


def _respell_class(body: str, blind: bool) -> str:
    negated = body.startswith("^")
    tokens = _CLASS_MEMBER.findall(body[negated:])
    meanings = {token: _member(token, blind) for token in dict.fromkeys(tokens)}
    members = [meanings[token] for token in tokens]
    parts = []

    def span(low: int, high: int) -> str:
        return _ranges(in_any_case(((low, high),)) if blind else ((low, high),))

    at = 0
    while at < len(members):
        low = members[at]
        ranged = at + 2 < len(members) and tokens[at + 1] == "-"
        high = members[at + 2] if ranged else low
        if isinstance(low, str) or isinstance(high, str):
            # A dash beside a shorthand, as in [\w-.], is a dash.
            ends = (low, ord("-"), high) if ranged else (low,)
            parts += [end if isinstance(end, str) else span(end, end) for end in ends]
        elif low > high:
            raise InexactError(f"has the backward range {''.join(tokens[at : at + 3])}; swap it")
        else:
            parts.append(span(low, high))
        at += 3 if ranged else 1
    if not any(parts):
        return r"[\s\S]" if negated else _bracket(())
    return f"[{'^' * negated}{''.join(parts)}]"


def _member(token: str, blind: bool) -> int | str:
    """One character, or the inside of a class that stands for several."""
    if len(token) == 1:
        return ord(token)
    kind, rest = token[1], token[2:]
    if (kind in "pP" and rest) or (kind in "wW" and blind):
        chars = characters_with(rest[1:-1]) if rest else WORD
        chars = in_any_case(chars) if blind else chars
        return _ranges(chars if kind.islower() else charset.invert(chars))
    if token in _SHORTHANDS:
        return token
    if kind in "ux" and rest:
        units = [int(unit.strip("{}"), 16) for unit in rest.split(r"\u")]
        if len(units) == 2:
            return 0x10000 + ((units[0] - 0xD800) << 10) + units[1] - 0xDC00
        if units[0] <= 0x10FFFF:
            return units[0]
    elif kind == "c" and rest:
        return ord(rest) % 32
    elif kind == "0":
        return int(token[1:], 8)
    elif kind in _CONTROLS:
        return _CONTROLS[kind]
    elif kind in "123456789k":
        raise InexactError("has a back-reference, which no automaton can follow; list the cases")
    elif not (kind.isascii() and kind.isalpha()):
        return ord(kind)
    raise InexactError(f"has the escape {token}, which ECMA-262 does not define; remove it")


def _bracket(chars: CharSet) -> str:
    return f"[{_ranges(chars)}]" if chars else r"[^\s\S]"


def _ranges(chars: CharSet) -> str:
    special = "[]\\^-&~|"
    return "".join(
        _literal(low, special) + (f"-{_literal(high, special)}" if high > low else "")
        for low, high in charset.intersect(chars, charset.ANY)
    )


def _literal(char: int, special: str) -> str:
    if char < 0x20 or (chr(char) in special and chr(char) in "&~"):
        return rf"\x{char:02x}"
    return "\\" + chr(char) if chr(char) in special else chr(char)
