"""The cursor that callers hold."""

from functools import lru_cache, partial

from closer import work
from closer.cursor.bounds import bounded, schema_pointer
from closer.cursor.closing import Closed, Repair, completion, repairs_of
from closer.cursor.decisions import Decision, decision_at, may_decide
from closer.cursor.frames import End, Frame, Path, Place
from closer.cursor.restrictions import restricted_path
from closer.cursor.scans import Rope, bytes_in, unroll
from closer.errors import WorkLimitError
from closer.limits import MAX_BYTE_STEPS, MAX_CLOSING_STEPS
from closer.strings.spelling import QUOTE


class Cursor:
    """A position in a document from which a valid end can always be reached.

    A call that would take too many steps raises `WorkLimitError`, and the cursor stays.
    """

    __slots__ = ("_fed", "_frame")

    def __init__(self, frame: Frame, fed: Rope = None) -> None:
        self._frame = frame
        self._fed = fed

    def feed(self, data: bytes) -> bool:
        """Advance over `data`. False, and no change, if no valid document goes on that way."""
        try:
            frame = work.limited(MAX_BYTE_STEPS, self._frame.feed, data)
        except WorkLimitError as error:
            if len(data) == 1:
                raise error.at(schema_pointer(self._frame)) from None
            frame = _feed_singly(self._frame, data)
        if frame is None:
            return False
        self._frame, self._fed = frame, (self._fed, bytes(data))
        return True

    def copy(self) -> "Cursor":
        """An independent cursor at the same position, in constant time."""
        return Cursor(self._frame, self._fed)

    def after_number(self) -> "Cursor":
        """A copy in which a number that may end here has ended, so closing does not cut it."""
        settled = bounded(self._frame, MAX_BYTE_STEPS, self._frame.settle)
        return Cursor(settled or self._frame, self._fed)

    @property
    def complete(self) -> bool:
        """Is what was fed a whole valid document?"""
        frame = self._frame
        return frame.depth() <= 1 and bounded(frame, MAX_BYTE_STEPS, _complete, frame)

    @property
    def open_ended(self) -> bool:
        """May the next byte begin or continue a number, or a string or key that is not listed?"""
        return bounded(self._frame, MAX_BYTE_STEPS, self._frame.open_ended)

    @property
    def place(self) -> Place:
        """In the "gap" before a value, inside a "value", or just "after" one."""
        return self._frame.place

    @property
    def quoted(self) -> bool:
        """Is this inside a string or a key?"""
        return self._frame.quoted()

    @property
    def restricted(self) -> Path | None:
        """The keys and indexes that lead to the value which the next byte belongs to, if the schema
        asks more of it than its type. Between members, that value is their container."""
        return bounded(self._frame, MAX_BYTE_STEPS, restricted_path, self._frame)

    def legal_bytes(self) -> bytes:
        """Each byte that `feed` would take next, in ascending order."""
        return _spell_out(bounded(self._frame, MAX_BYTE_STEPS, self._frame.mask))

    def forced(self) -> bytes:
        """The run of bytes from here that are each the only legal one."""
        return bounded(self._frame, MAX_CLOSING_STEPS, _forced, self._frame)

    def feed_forced_text(self, most: int) -> bytes:
        """Inside a string or a key, advance over up to `most` forced bytes, short of any quote."""
        frame, run = bounded(self._frame, MAX_CLOSING_STEPS, _forced_text, self._frame, most)
        if run:
            self._frame, self._fed = frame, (self._fed, run)
        return run

    def decision(self) -> Decision | None:
        """The decision among the schema's branches that the next byte begins, if there is one.

        Only a generation cursor has any: elsewhere an option has no one spelling or position.
        """
        frame = self._frame
        return bounded(frame, MAX_CLOSING_STEPS, decision_at, frame) if may_decide(frame) else None

    def close(self, *, defaults: bool = False) -> Closed:
        """Finish the document with the fewest bytes, leaving the cursor where it is.

        With `defaults`, a value that was not begun is the schema's default where that is valid.
        Either way it is not a `null` that only `nullable` allows, if another value will do.
        """
        used: list[range] = []
        write = partial(completion, defaults=defaults, used=used)
        suffix = bounded(self._frame, MAX_CLOSING_STEPS, write, self._frame)
        return Closed((unroll(self._fed) + suffix).decode(), suffix, self._frame, tuple(used))

    def repairs(self, suffix: bytes) -> tuple[Repair, ...]:
        """As in `close()`, for another `suffix` that makes the document whole and valid."""
        return repairs_of(self._frame, suffix)


def _feed_singly(frame: Frame | None, data: bytes) -> Frame | None:
    """Give each byte the whole limit, so that long data is not refused for its length."""
    for byte in data:
        frame = frame and bounded(frame, MAX_BYTE_STEPS, frame.step, byte)
    return frame


def _forced(frame: Frame | None) -> bytes:
    run = bytearray()
    while frame and (mask := frame.mask()).bit_count() == 1 and not _complete(frame):
        run.append(mask.bit_length() - 1)
        frame = frame.step(run[-1])
    return bytes(run)


def _forced_text(frame: Frame, most: int) -> tuple[Frame, bytes]:
    run = bytearray()
    while len(run) < most and (mask := frame.mask()).bit_count() == 1 and mask != 1 << QUOTE:
        run.append(mask.bit_length() - 1)
        frame = frame.step(run[-1]) or frame
    return frame, bytes(run)


def _complete(frame: Frame) -> bool:
    return frame.depth() <= 1 and isinstance(frame.settle(), End)


@lru_cache(maxsize=4096)
def _spell_out(mask: int) -> bytes:
    return bytes(bytes_in(mask))
