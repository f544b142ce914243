"""Recognises a call that lacks its opener, by all that stands ahead of its arguments."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_LINE = re.compile(rb"\n(?=[ \t]*\S)")
_VISIBLE = re.compile(rb"\S")


class Sighting(NamedTuple):
    start: int
    end: int | None = None
    """None while the text is only the beginning of one."""
    tool: str = ""


class BareOpenings:
    """One counts only at the start of a reply, or of a line if the dialect begins a line there.
    Anywhere else the model is talking about a call. White space in it is free."""

    def __init__(self, tools_by_text: Mapping[str, str], on_any_line: bool) -> None:
        self._tools = {
            b"".join(text.encode().split()): tool for text, tool in tools_by_text.items()
        }
        self._sorted = sorted(self._tools)
        self._on_any_line = on_any_line

    def search(self, text: bytes, begins_reply: bool) -> Sighting | None:
        return next(
            filter(None, (self._at(text, n) for n in self._starts(text, begins_reply))), None
        )

    def _starts(self, text: bytes, begins_reply: bool) -> Iterator[int]:
        if begins_reply:
            yield 0
        if self._on_any_line:
            yield from (line.start() for line in _LINE.finditer(text))

    def _at(self, text: bytes, start: int) -> Sighting | None:
        seen = b""
        for byte in _VISIBLE.finditer(text, start):
            seen += byte[0]
            if seen in self._tools:
                return Sighting(start, byte.end(), self._tools[seen])
            nearest = bisect_left(self._sorted, seen)
            if not any(each.startswith(seen) for each in self._sorted[nearest : nearest + 1]):
                return None
        return Sighting(start) if seen else None
