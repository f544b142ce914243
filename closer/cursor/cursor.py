"""The cursor that callers hold."""

from functools import lru_cache

from closer.cursor.closing import Closed, with_defaults
from closer.cursor.decisions import Decision, decision_at
from closer.cursor.frames import End, Frame, Place, shortest
from closer.cursor.scans import Rope, bytes_in, unroll


class Cursor:
    """A position in a document from which a valid end can always be reached."""

    __slots__ = ("_fed", "_frame")

    def __init__(self, frame: Frame, fed: Rope = None) -> None:
        self._frame = frame
        self._fed = fed

    def feed(self, data: bytes) -> bool:
        """Advance over `data`. False, and no change, if no valid document goes on that way."""
        frame = self._frame.feed(data)
        if frame is None:
            return False
        self._frame, self._fed = frame, (self._fed, bytes(data))
        return True

    def copy(self) -> "Cursor":
        """An independent cursor at the same position, in constant time."""
        return Cursor(self._frame, self._fed)

    @property
    def complete(self) -> bool:
        """Is what was fed a whole valid document?"""
        return _complete(self._frame)

    @property
    def open_ended(self) -> bool:
        """May the next byte begin or continue a number, or a string or key that is not listed?"""
        return self._frame.open_ended()

    @property
    def place(self) -> Place:
        """In the "gap" before a value, inside a "value", or just "after" one."""
        return self._frame.place

    def legal_bytes(self) -> bytes:
        """Each byte that `feed` would take next, in ascending order."""
        return _spell_out(self._frame.mask())

    def forced(self) -> bytes:
        """The run of bytes from here that are each the only legal one."""
        run = bytearray()
        frame: Frame | None = self._frame
        while frame and (mask := frame.mask()).bit_count() == 1 and not _complete(frame):
            run.append(mask.bit_length() - 1)
            frame = frame.step(run[-1])
        return bytes(run)

    def decision(self) -> Decision | None:
        """The decision among the schema's branches that the next byte begins, if there is one.

        Only a generation cursor has any: elsewhere an option has no one spelling or position.
        """
        return decision_at(self._frame)

    def close(self, *, defaults: bool = False) -> Closed:
        """Finish the document with the fewest bytes, leaving the cursor where it is.

        With `defaults`, a value that was not begun is the schema's default where that is valid.
        """
        suffix = with_defaults(self._frame) if defaults else shortest(self._frame)
        return Closed((unroll(self._fed) + suffix).decode(), suffix, self._frame)


def _complete(frame: Frame) -> bool:
    return frame.depth() <= 1 and isinstance(frame.settle(), End)


@lru_cache(maxsize=4096)
def _spell_out(mask: int) -> bytes:
    return bytes(bytes_in(mask))
