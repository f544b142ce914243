"""Reads a regular expression in the syntax of Rust's regex crate."""

import re

from closer import SchemaError, work
from closer.errors import InexactError
from closer.strings import charset
from closer.strings.cases import in_any_case
from closer.strings.charset import CharSet
from closer.strings.unicode import characters_with
from serve.text_grammar.expressions import (
    EMPTY,
    Expression,
    choice,
    one_of,
    refusal,
    repeat,
    sequence,
)

SHORTHANDS = {
    "w": ("Alphabetic", "M", "Nd", "Pc", "Join_Control"),
    "d": ("Nd",),
    "s": ("White_Space",),
}
_POSIX = {  # Each pair of characters is a range.
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_CONTROLS = {"a": 7, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_HEX = r"(?:[xuU]\{([0-9a-fA-F]{1,8})\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8}))"
_PROPERTY_STEPS = 20_000
_CASES_STEPS = 2_000


def with_properties(names: tuple[str, ...]) -> CharSet:
    return charset.union(span for name in names for span in characters_with(name))


def in_any_case_of(chars: CharSet) -> CharSet:
    work.spend(5 + len(chars) + min(charset.size(chars), _CASES_STEPS))
    return in_any_case(chars)


class RegexReader:
    """`properties` holds the Unicode properties that the grammar has paid for.

    In a `terminal`, a lazy quantifier would decide where the terminal ends. Elsewhere it matches
    the same whole texts as a greedy one.
    """

    def __init__(self, source: str, properties: set[str], terminal: str = "") -> None:
        self._source = source
        self._properties = properties
        self._terminal = terminal
        self._at = 0
        self._flags: set[str] = set()
        self._starts = self._ends = 0  # How many anchors have been read.

    def read(self, flags: str = "") -> Expression:
        self._flags = set(flags)
        expression = self._alternatives(first=True)
        if self._at < len(self._source):
            raise self._refusal("this ) closes nothing; escape it")
        return expression

    def _refusal(self, reason: str) -> SchemaError:
        near = self._source[max(self._at - 12, 0) : self._at + 8]
        place = self._terminal or f"character {self._at}"
        return refusal(reason, f"{place}, near {near!r}")

    def _take(self, pattern: str) -> re.Match[str] | None:
        work.spend(1)
        if match := re.compile(pattern, re.DOTALL).match(self._source, self._at):
            self._at = match.end()
        return match

    def _token(self, pattern: str) -> re.Match[str] | None:
        if "x" in self._flags:
            self._take(r"(?:\s|#[^\n]*)*")
        return self._take(pattern)

    def _alternatives(self, first: bool) -> Expression:
        branches = [self._branch(first)]
        while self._take(r"\|"):
            branches.append(self._branch(first))
        return choice(*branches)

    def _branch(self, first: bool) -> Expression:
        """An anchor always holds where nothing can come before it, or after it."""
        parts = []
        ends = self._ends
        while not self._token(r"(?=[|)]|\Z)"):
            anchors, ended = (self._starts, self._ends), self._ends > ends
            part = self._atom(first)
            while counts := self._quantifier():
                if anchors != (self._starts, self._ends) and counts[1] != 1:
                    raise self._refusal("an anchor is repeated; move it out of the group")
                part = repeat(part, *counts)
            if part is not EMPTY:
                if ended:
                    raise self._refusal("text follows $; use \\n, or \\$ for the sign")
                parts.append(part)
                first = False
        return sequence(*parts)

    def _quantifier(self) -> tuple[int, int | None] | None:
        counts: tuple[int, int | None]
        if match := self._token(r"[*+?]"):
            counts = _QUANTIFIERS[match[0]]
        elif match := self._take(r"\{ *([0-9]{1,9}) *(?:(,) *([0-9]{1,9})? *)?\}"):
            most = match[3] if match[2] else match[1]
            counts = int(match[1]), int(most) if most else None
            if most and int(most) < counts[0]:
                raise self._refusal("the counts are backward; swap them")
        else:
            return None
        if self._take(r"\?") and self._terminal:
            raise self._refusal("lazy quantifiers are not supported; exclude the delimiter instead")
        return counts

    def _atom(self, first: bool) -> Expression:
        if self._take(r"\("):
            return self._group(first)
        if self._take(r"\^|\\A"):
            if not first:
                raise self._refusal("text comes before ^; use \\n, or \\^ for the sign")
            self._starts += 1
            return EMPTY
        if self._take(r"\$|\\z"):
            self._ends += 1
            return EMPTY
        if self._take(r"\["):
            return one_of(self._class())
        if self._take(r"\."):
            return one_of(charset.ANY if "s" in self._flags else charset.invert(charset.of("\n")))
        if self._take(r"[*+?{]"):
            raise self._refusal("this is not a quantifier of anything; complete or escape it")
        member = self._member()
        return one_of(self._cased(((member, member),)) if isinstance(member, int) else member)

    def _group(self, first: bool) -> Expression:
        outer = self._flags
        if self._take(r"\?<?[=!]"):
            raise self._refusal("lookarounds are not supported; spell out what may come")
        if match := self._take(r"\?(?!\))([imsxuU]*)(?:-([imsxU]+))?([:)])"):
            self._flags = (outer | set(match[1])) - set(match[2] or "")
            if self._terminal and "U" in self._flags:
                raise self._refusal("lazy quantifiers are not supported; remove the flag U")
            if match[3] == ")":
                if self._quantifier():
                    raise self._refusal("a flag is repeated; remove the quantifier")
                return EMPTY
        elif not self._take(r"\?P?<[^\W\d][\w.\[\]]*>") and self._take(r"\?"):
            raise self._refusal("this group or flag is not supported; the flags are i, m, s and x")
        body = self._alternatives(first)
        if not self._take(r"\)"):
            raise self._refusal("a ( is never closed; close or escape it")
        self._flags = outer
        return body

    def _class(self) -> CharSet:
        negated = self._token(r"\^")
        chars = self._union(opening=True)
        while operator := self._take(r"&&|--|~~"):
            other = self._union(opening=False)
            work.spend(3 * (len(chars) + len(other)))
            both = charset.intersect(chars, other)
            whole = charset.union([*chars, *other]) if operator[0] == "~~" else chars
            chars = both if operator[0] == "&&" else charset.subtract(whole, both)
        self._take(r"\]")
        return charset.invert(chars) if negated else chars

    def _union(self, opening: bool) -> CharSet:
        spans: list[tuple[int, int]] = []
        if opening and (literal := self._token(r"-+|\]")):
            spans += charset.of(literal[0])
        while not self._token(r"(?=\]|&&|--|~~)"):
            if named := self._take(rf"\[:(\^?)({'|'.join(_POSIX)}):\]"):
                ends = list(map(ord, _POSIX[named[2]]))
                chars = self._cased(tuple(zip(ends[::2], ends[1::2], strict=True)))
                spans += charset.invert(chars) if named[1] else chars
            else:
                spans += self._class() if self._take(r"\[") else self._range()
        work.spend(len(spans))
        return charset.union(spans)

    def _range(self) -> CharSet:
        low = high = self._member()
        if self._token(r"-(?![\]-])"):
            self._token("")
            high = self._member()
        elif not isinstance(low, int):
            return low
        if not (isinstance(low, int) and isinstance(high, int) and low <= high):
            raise self._refusal("this is not a range; put its lower end first, or escape the -")
        return self._cased(((low, high),))

    def _member(self) -> int | CharSet:
        """One character as it is written, or a class in all its cases."""
        if match := self._take(r"[^\\]|\\[^0-9A-Za-z<>\x80-\U0010ffff]"):
            return ord(match[0][-1])
        if not self._take(r"\\"):
            raise self._refusal("a [ is never closed; close or escape it")
        if match := self._take(r"[atnvfr]"):
            return _CONTROLS[match[0]]
        if match := self._take(_HEX):
            char = int(match[match.lastindex or 0], 16)
            if not charset.intersect(((char, char),), charset.ANY):
                raise self._refusal("this is not a Unicode character; correct its number")
            return char
        if match := self._take(r"[dswDSW]"):
            chars = self._with(SHORTHANDS[match[0].lower()])
        elif match := self._take(r"[pP](?:([A-Za-z])|\{([A-Za-z0-9_ =:-]{1,60})\})"):
            name = re.sub("[ -]", "_", match[1] or match[2]).replace(":", "=")
            chars = self._cased(self._with((name,)))
        else:
            raise self._refusal(
                "this escape is not supported; remove word boundaries and back-references"
            )
        return chars if match[0][0].islower() else charset.invert(chars)

    def _with(self, names: tuple[str, ...]) -> CharSet:
        work.spend(_PROPERTY_STEPS * len(set(names) - self._properties))
        self._properties.update(names)
        try:
            chars = with_properties(names)
        except InexactError as error:
            raise self._refusal(f"this {error}") from None
        work.spend(2 * len(chars))
        return chars

    def _cased(self, chars: CharSet) -> CharSet:
        return in_any_case_of(chars) if "i" in self._flags else chars
