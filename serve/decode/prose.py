"""The free text that opens a reply, up to a stop string or the start of a call."""

import codecs
import copy
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_LINE = re.compile(rb"\n(?=[ \t]*\S)")
_VISIBLE = re.compile(rb"\S")


class Sighting(NamedTuple):
    start: int
    end: int | None = None
    """None while the text is only the beginning of one."""
    tool: str = ""


class BareOpenings:
    """Recognises a call that lacks its opener, by all that stands ahead of its arguments.

    One counts only at the start of a reply, or of a line if the dialect begins a line there.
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


class Prose:
    """Releases text as soon as it can be part of neither a stop string nor a call's framing."""

    def __init__(
        self, opener: str | None, bare: BareOpenings | None = None, closer: str = ""
    ) -> None:
        """`closer` is the dialect's own text for the end of an answer."""
        self._openers = [opener.encode()] if opener else []
        self._closers = [closer.encode()] if closer else []
        self._bare = bare
        self._begun = False
        self.stop_at(())
        self._held = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self.skips_space = False
        """Until the first text: what stands between thinking and its tags is neither's."""
        self.ending = b""
        """The opener or the stop string that ended the text."""
        self.tool: str | None = None
        """Set if the ending opened a call with no opener, and ran through this tool's name."""
        self.stopped = False
        self.after_opener: bytes | None = None
        """Once a call has opened: the bytes that followed the opener in the same token."""

    @property
    def undecided(self) -> bool:
        """Whether it holds back more than white space."""
        return bool(self._held.strip())

    @property
    def in_opener(self) -> bool:
        """Whether the text ends in what may be the start of a call."""
        return bool(self._held[len(self._before_opening(self._held)) :].strip())

    @property
    def stop_string(self) -> str | None:
        """The client's, if one ended the text."""
        return self.ending.decode() if self.stopped and self.ending not in self._closers else None

    def stop_at(self, stops: Sequence[str]) -> None:
        self._endings = [*self._openers, *self._closers, *(stop.encode() for stop in stops)]
        self._first_bytes = {ending[0] for ending in self._endings if ending}
        self._longest = max(map(len, self._endings), default=0)

    def fork(self) -> "Prose":
        """For looking ahead: feeding it changes nothing here."""
        fork = copy.copy(self)
        fork._decoder = copy.copy(self._decoder)
        return fork

    def feed(self, data: bytes) -> str:
        text = self._held + data
        if self.skips_space:
            text = text.lstrip()
            self.skips_space = not text
        found = [(text.find(ending), ending) for ending in self._endings if ending in text]
        bare = self._bare and self._bare.search(text, not self._begun)
        if bare and bare.end and all(bare.start < start for start, _ in found):
            self.tool, found = bare.tool, [(bare.start, text[bare.start : bare.end])]
        if not found:
            released = self._before_partial(text, self._endings)[: bare.start if bare else None]
            # Space ahead of a call belongs to its framing.
            released = released.rstrip() if self._openers else released
            self._held = text[len(released) :]
            self._begun |= bool(released)
            return self._decoder.decode(released)

        start, ending = min(found, key=lambda match: match[0])
        self._held, self.ending = b"", ending
        if self.tool or ending in self._openers:
            self.after_opener = text[start + len(ending) :]
            return self._decoder.decode(text[:start].rstrip(), final=True)
        self.stopped = True
        return self._decoder.decode(text[:start], final=True)

    def flush(self, cut: bool) -> str:
        """What is still held. A cut leaves out half an opener and half a character."""
        held, self._held = self._held, b""
        if cut:
            held = self._before_partial(self._before_opening(held), self._closers)
        return self._decoder.decode(held, final=not cut)

    def _before_opening(self, text: bytes) -> bytes:
        bare = self._bare and self._bare.search(text, not self._begun)
        return self._before_partial(text, self._openers)[: bare.start if bare else None]

    def _before_partial(self, text: bytes, endings: Sequence[bytes]) -> bytes:
        for start in range(max(0, len(text) - self._longest), len(text)):
            begun = text[start:]
            if begun[0] in self._first_bytes and any(end.startswith(begun) for end in endings):
                return text[:start]
        return text
