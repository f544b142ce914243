"""Finds a half-written value in the conversation, to see how it would go on if it is a copy."""

import re
from functools import cached_property
from typing import NamedTuple

from serve.matching.guide import DraftSources

_RECENT_BYTES = 2**14
"""Short values are looked for here only, since a few letters are found anywhere in a long text."""
_SHORT_BYTES = 16
_CLUE_BYTES = (48, _SHORT_BYTES)
_LONGEST_REST = 160
_MOST_TRIED = 32

_WORD = rb"[\w\x80-\xff]+"
_NUMBER = re.compile(rb"(?<=[ :,=\[>\n])-?[0-9][-+.0-9eE]*")
_REST_OF_NAME = re.compile(rb"(?:[-./@:]{0,3}%s)*(?: [A-Z]%s)*" % (_WORD, _WORD))
_REST_OF_QUOTATION = re.compile(rb"""(?:[^"'\\]|\\[^"])*""")
_REST_OF_PASSAGE = re.compile(rb"[^\0]*")


class Continuation(NamedTuple):
    text: bytes
    odds: float
    """That the model writes it."""
    ends: float = 0.0
    """The odds that the value then ends."""


class PromptLookup:
    def __init__(self, sources: DraftSources) -> None:
        self._sources = sources
        self._copied_to = 0
        """Where the last long match ended."""

    def mentions(self, words: bytes) -> bool:
        return words.lower() in self._recent

    def earlier(self, key: bytes) -> bytes | None:
        return self._sources.earlier.get(key)

    def unused_number(self, written: bytes, begun: bytes = b"") -> bytes | None:
        """The last message's first number that starts with `begun`, and that `written` lacks."""
        numbers = [number for number in self._sources.numbers if number.startswith(begun)]
        used = _NUMBER.findall(written) if numbers else ()
        return next((number for number in numbers if number not in used), None)

    def rest_of_number(self, begun: bytes, written: bytes) -> Continuation:
        if number := self.unused_number(written, begun):
            return Continuation(number[len(begun) :], 0.9, 0.95)
        return Continuation(b"", 1.0, 0.6)

    def rest_of_string(self, begun: bytes) -> Continuation | None:
        """None for a long string that is not a copy."""
        if len(begun) > _SHORT_BYTES:
            return self._rest_of_passage(begun)
        if (found := self._last_word(begun.lower())) < 0:
            return Continuation(b"", 1.0, 0.5)
        text = self._sources.text
        start = len(text) - len(self._recent) + found
        quoted = text.endswith((b"'", b'"'), 0, start)
        rest = self._from(start + len(begun), _REST_OF_QUOTATION if quoted else _REST_OF_NAME)
        return Continuation(rest, 0.9, 0.9 if quoted else 0.7)

    def _last_word(self, start: bytes) -> int:
        """Where the last word with this start is, or -1."""
        found = len(self._recent)
        for _ in range(_MOST_TRIED):
            found = self._recent.rfind(start, 0, found + len(start) - 1)
            if found <= 0 or not self._recent[found - 1 : found].isalnum():
                return found
        return -1

    def _rest_of_passage(self, begun: bytes) -> Continuation | None:
        text = self._sources.text
        for length in _CLUE_BYTES:
            clue = begun[-length:]
            # A copy goes on from where it was, though its text may stand elsewhere too.
            near = max(0, self._copied_to - length)
            start = text.find(clue, near, near + 4 * _LONGEST_REST) if self._copied_to else -1
            if start >= 0 or (start := text.find(clue)) >= 0:
                end = self._copied_to = start + len(clue)
                if clue == begun and text.endswith((b"'", b'"'), 0, start):
                    return Continuation(self._from(end, _REST_OF_QUOTATION), 0.9, 0.9)
                odds = 0.9 if length > _SHORT_BYTES else 0.4
                return Continuation(self._from(end, _REST_OF_PASSAGE), odds)
        return None

    def _from(self, start: int, pattern: re.Pattern[bytes]) -> bytes:
        found = pattern.match(self._sources.text, start, start + _LONGEST_REST)
        return found[0] if found else b""

    @cached_property
    def _recent(self) -> bytes:
        return self._sources.text[-_RECENT_BYTES:].lower()
