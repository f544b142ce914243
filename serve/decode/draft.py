"""One document as it is written: what is safe to stream, and how it ends if it is cut."""

import codecs
from collections.abc import Sequence

import closer
from serve.decode.plan import Target


class Draft:
    """Remembers the last point to which the model has committed itself.

    A comma, a key and the forced opening of its value commit to nothing. A cut goes back to
    before them, so that the closer does not invent a value for an optional key."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.text = bytearray()
        self._settled_cursor = target.cursor()
        self._settled_length = 0
        self._safe_length = 0
        """What every closing keeps: the settled text, and the forced text right after it."""
        self._released_length = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def append(self, byte: int, cursor: closer.Cursor, chosen: bool) -> None:
        """`cursor` stands after the byte."""
        was_safe = self._safe_length == len(self.text)
        opens_root = not self.text and byte in b"{["
        self.text.append(byte)
        place = cursor.place
        if opens_root or place == "after" or (chosen and place == "value"):
            self._settled_cursor = cursor
            self._settled_length = self._safe_length = len(self.text)
        elif was_safe and not chosen:
            self._safe_length = len(self.text)

    def finish(self, last_bytes: bytes = b"") -> None:
        self.text += last_bytes
        self._safe_length = len(self.text)

    def close(self) -> tuple[bytes, Sequence[closer.Repair]]:
        """Ends the document legally. Returns the bytes that this added, and the repairs."""
        closed = self._settled_cursor.close(defaults=True)
        added = closed.suffix[self._safe_length - self._settled_length :]
        del self.text[self._safe_length :]
        self.finish(added)
        return added, closed.repairs

    def release(self) -> str:
        """The safe text that has not been released yet, in whole characters."""
        fresh = self.text[self._released_length : self._safe_length]
        self._released_length = self._safe_length
        return self._decoder.decode(fresh)
