"""One document as it is written: what is safe to stream, and how it ends if it is cut."""

import codecs
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import closer
from serve import work
from serve.decode.overrides.reading import Wish
from serve.decode.plan import Target
from serve.events import RepairKind

_LONGEST_LISTED_VALUE = 1024
_MOST_BYTES_A_TOKEN = 12  # On average over a value. Prose and code have about 4.
_CLOSING_BYTE_STEPS = 16
_REPAIR_STEPS = 8


class ValueRepair(NamedTuple):
    pointer: str
    kind: RepairKind


@dataclass(frozen=True)
class Closing:
    begun: bytes
    closed: closer.Closed

    @cached_property
    def document(self) -> bytes:
        return self.begun + self.closed.suffix

    def inside_default(self, offset: int) -> bool:
        """Whether the byte there belongs to an object or array that is a schema's default."""
        return any(offset - len(self.begun) in span[1:] for span in self.closed.defaults)


class PartialDocument:
    """Remembers the last point to which the model has committed itself.

    A comma, a key and the forced opening of its value commit to nothing. A cut goes back to
    before them, so that the closer does not invent a value for an optional key."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.text = bytearray()
        self.wishes: list[Wish] = []
        self.asked: set[closer.Path] = set()
        """The restricted values of which the model has shown what it wants."""
        self.cursor = self._settled_cursor = target.cursor()
        self._settled_length = 0
        self._safe_length = 0
        """What every closing keeps: the settled text, and the forced text right after it."""
        self._value_start = self._settled_start = (self.cursor, 0)
        """Where the latest value began or will begin, and where it did when last settled."""
        self._closing: Closing | None = None
        self._chosen: list[str] = []
        self.released_length = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def append(self, byte: int, cursor: closer.Cursor, chosen: bool) -> None:
        """`cursor` stands after the byte."""
        if byte == ord(",") and cursor.place == "gap" and self.cursor.place == "value":
            # Only the comma shows that a number has ended, and that the model meant it.
            self._settled_cursor = self.cursor.after_number()
            self._settled_start = (self.cursor, len(self.text))
            self._settled_length = self._safe_length = len(self.text)
        was_safe = self._safe_length == len(self.text)
        opens = byte in b"{[" and self._value_start[1] == len(self.text)
        opens_root = opens and not self.text
        self.text.append(byte)
        self.cursor = cursor
        place = cursor.place
        if opens or place != "value":
            self._value_start = (cursor, len(self.text))
        if opens_root or place == "after" or (chosen and place == "value"):
            self._settled_cursor, self._settled_start = cursor, self._value_start
            self._settled_length = self._safe_length = len(self.text)
        elif was_safe and not chosen:
            self._safe_length = len(self.text)

    def append_text(self, text: bytes, cursor: closer.Cursor, chosen: bool) -> None:
        """Within one string or key, where only the last byte can settle anything."""
        self._safe_length += (len(text) - 1) * (self._safe_length == len(self.text) and not chosen)
        self.text += text[:-1]
        self.append(text[-1], cursor, chosen)

    def extend(self, data: bytes, chosen: bool) -> None:
        """Appends bytes that are known to be legal."""
        for offset, byte in enumerate(data, start=1):
            # The choice of a comma or a key may bring the opening of a value with it.
            implied = 1 < offset == len(data) and byte in b'"{[' and self.cursor.place == "gap"
            cursor = self.cursor.copy()
            cursor.feed(bytes((byte,)))
            self.append(byte, cursor, (chosen and not implied) or self._was_chosen_earlier())

    def _was_chosen_earlier(self) -> bool:
        """A tag may force what JSON leaves open, as one that names a type or opens an item does."""
        return self._safe_length == len(self.text) and len(self.cursor.legal_bytes()) > 1

    def since_last_branch(self) -> tuple[closer.Cursor, bytes]:
        """A cursor from before any decision that is still open, and the text since then."""
        cursor, offset = self._settled_start
        if self._settled_length - offset > _LONGEST_LISTED_VALUE:
            cursor, offset = self._settled_cursor, self._settled_length
        return cursor.copy(), bytes(self.text[offset:])

    def needs_over(self, tokens: int) -> bool:
        """Whether even its shortest ending leaves the model more to choose than they can hold."""
        cursor, left = self.cursor.copy(), _MOST_BYTES_A_TOKEN * tokens
        with suppress(closer.WorkLimitError):
            suffix = cursor.close().suffix
            for at in range(len(suffix)):
                if not 0 <= left < len(suffix) - at:
                    break
                left -= len(cursor.legal_bytes()) > 1
                cursor.feed(suffix[at : at + 1])
        return left < 0

    def finish(self, last_bytes: bytes = b"") -> None:
        self.text += last_bytes
        self._safe_length = len(self.text)

    def rewrite(self, whole: bytes) -> None:
        """With a document that begins with what has been released."""
        self.text.clear()
        self.finish(whole)

    def cut(self) -> Closing:
        """Goes back to the safe text, and says how the document would now be closed."""
        if self._closing is None:
            closed = self._settled_cursor.close(defaults=True)
            # Its tokens and their delivery are paid ahead, so that too long a one fails at once.
            work.charge(_CLOSING_BYTE_STEPS * len(closed.suffix))
            self._closing = Closing(bytes(self.text[: self._settled_length]), closed)
            del self.text[self._safe_length :]
        return self._closing

    def choose(self, text: bytes, cursor: closer.Cursor, pointer: str) -> Closing:
        """Has the closing go through `text`, which ends in a value that the model prefers."""
        self._closing = Closing(text, cursor.close(defaults=True))
        self._chosen.append(pointer)
        return self._closing

    def close(self) -> tuple[bytes, Iterator[ValueRepair]]:
        """Ends the document legally. Returns the bytes that this added, and the repairs."""
        closing = self.cut()
        repairs = self._settled_cursor.repairs(closing.document[self._settled_length :])
        added = closing.document[len(self.text) :]
        self.finish(added)
        return added, _with_choices(repairs, self._chosen)

    def release(self) -> str:
        """The safe text that has not been released yet, in whole characters."""
        fresh = self.text[self.released_length : self._safe_length]
        self.released_length = self._safe_length
        return self._decoder.decode(fresh)

    def release_as_written(self) -> str:
        """The same, with the text that a closing would take back. Nothing is released after it."""
        fresh = self.text[self.released_length :]
        self.released_length = len(self.text)
        return self._decoder.decode(fresh)


def _with_choices(repairs: Iterable[closer.Repair], chosen: list[str]) -> Iterator[ValueRepair]:
    """A chosen value is listed even inside one that was filled, and so ahead of it."""
    pending = deque(chosen)
    for pointer, kind in repairs:
        work.charge(_REPAIR_STEPS)
        replaced = False
        while pending and _within(pending[0], pointer):
            replaced = pending[0] == pointer
            yield ValueRepair(pending.popleft(), "chosen")
        if not replaced:
            yield ValueRepair(pointer, kind)
    yield from (ValueRepair(pointer, "chosen") for pointer in pending)


def _within(pointer: str, outer: str) -> bool:
    return f"{pointer}/".startswith(f"{outer}/")
