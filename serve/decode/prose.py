"""The free text that opens a reply, up to a stop string or the start of a call."""

import codecs
from collections.abc import Sequence


class Prose:
    """Releases text as soon as it can be part of neither a stop string nor a call's framing."""

    def __init__(self, stops: Sequence[str], opener: str | None) -> None:
        self._opener = opener.encode() if opener else None
        self._endings = [stop.encode() for stop in stops]
        if self._opener:
            self._endings.insert(0, self._opener)
        self._held = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self.stopped = False
        self.after_opener: bytes | None = None
        """Once a call has opened: the bytes that followed the opener in the same token."""

    def feed(self, data: bytes) -> str:
        text = self._held + data
        found = [(text.find(ending), ending) for ending in self._endings if ending in text]
        if not found:
            released = self._before_partial(text, self._endings)
            # Space ahead of a call belongs to its framing.
            released = released.rstrip() if self._opener else released
            self._held = text[len(released) :]
            return self._decoder.decode(released)

        start, ending = min(found, key=lambda match: match[0])
        self._held = b""
        if ending == self._opener:
            self.after_opener = text[start + len(ending) :]
            return self._decoder.decode(text[:start].rstrip(), final=True)
        self.stopped = True
        return self._decoder.decode(text[:start], final=True)

    def flush(self, cut: bool) -> str:
        """What is still held. A cut leaves out half an opener and half a character."""
        held, self._held = self._held, b""
        if cut and self._opener:
            held = self._before_partial(held, [self._opener])
        return self._decoder.decode(held, final=not cut)

    @staticmethod
    def _before_partial(text: bytes, endings: Sequence[bytes]) -> bytes:
        longest = max(map(len, endings), default=0)
        for start in range(max(0, len(text) - longest), len(text)):
            if any(ending.startswith(text[start:]) for ending in endings):
                return text[:start]
        return text
