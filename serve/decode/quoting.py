"""Finds a half-written value in the conversation, to see how it would go on if it is a copy."""

import json
import re
from collections.abc import Sequence
from functools import cached_property

from serve.request import Message

_SEARCHED_CHARS = 32_000
_CLUE_BYTES = 24
_SHORT_VALUE_BYTES = 16
_LONGEST_REST = 128
_MOST_NUMBERS = 32

_WORD = rb"[\w\x80-\xff]+"
_NUMBER = re.compile(rb"(?<![\w.])-?[0-9]+(?:\.[0-9]+)?")
_REST_OF_NUMBER = re.compile(rb"[0-9]*(?:\.[0-9]+)?")
_REST_OF_NAME = re.compile(rb"(?:[-./@:]{0,3}%s)*(?: [A-Z]%s)*" % (_WORD, _WORD))
_REST_OF_QUOTATION = re.compile(rb"""(?:[^"'\\]|\\[^"])*""")
_REST_OF_PASSAGE = re.compile(rb'(?:[^"\\]|\\.)*')


class Conversation:
    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    def mentions(self, value: object) -> bool:
        return isinstance(value, str) and _escaped(value).lower()[1:-1] in self._lowered

    def unused_number(self, written: bytes) -> bytes:
        """The last message's first number that `written` lacks, if there is one."""
        used = set(_NUMBER.findall(written))
        return next((number for number in self._numbers if number not in used), b"")

    def rest_of(self, value: bytes) -> bytes | None:
        """What may follow a string's or number's first bytes, with the closing quote if that is
        expected too. None for a long string that is not in the conversation."""
        if not value.startswith(b'"'):
            start = self._text.rfind(b" " + value)
            return self._after(start + 1 + len(value), _REST_OF_NUMBER) if start >= 0 else b""
        written = value[1:]
        if not written:
            return b""
        clue = written[-_CLUE_BYTES:]
        start = self._lowered.rfind(clue.lower())
        if start < 0:
            return b'"' if len(written) <= _SHORT_VALUE_BYTES else None
        end = start + len(clue)
        if len(written) > _CLUE_BYTES:
            return self._after(end, _REST_OF_PASSAGE)
        quoted = self._text.endswith((b"'", b'\\"'), 0, start)
        return self._after(end, _REST_OF_QUOTATION if quoted else _REST_OF_NAME) + b'"'

    def _after(self, start: int, pattern: re.Pattern[bytes]) -> bytes:
        found = pattern.match(self._text, start, start + _LONGEST_REST)
        return found[0] if found else b""

    @cached_property
    def _text(self) -> bytes:
        """The end of the conversation, escaped as a value would be."""
        texts = []
        room = _SEARCHED_CHARS
        for message in reversed(self._messages):
            for text in (message.text, *(call.arguments for call in message.calls)):
                texts.append(_escaped(text[-room:]))
                room -= len(text) + 1
                if room <= 0:
                    return b"".join(reversed(texts))
        return b"".join(reversed(texts))

    @cached_property
    def _numbers(self) -> list[bytes]:
        last = self._messages[-1].text[-_SEARCHED_CHARS:]
        return _NUMBER.findall(last.encode(errors="replace"))[:_MOST_NUMBERS]

    @cached_property
    def _lowered(self) -> bytes:
        return self._text.lower()


def _escaped(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode(errors="replace")
