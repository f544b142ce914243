"""The constrained part of a reply, byte by byte: writes forced text, delivers calls, closes."""

from collections.abc import Callable

from serve.decode.draft import Draft
from serve.decode.positions import END, InDocument, Position
from serve.errors import ApiError
from serve.events import (
    Arguments,
    CallOpened,
    ClosureReason,
    Event,
    Repair,
    RepairKind,
    Text,
)


class Transcript:
    def __init__(
        self, start: Position, choice: int, emit: Callable[[Event], None], already_written: bytes
    ) -> None:
        self._choice = choice
        self._emit = emit
        self.position = start
        self.unread = bytearray()
        """What has been written and is not yet among the reply's tokens."""
        self.unread_framing = bytearray()
        """For each unread byte, whether it is the dialect's rather than a document's."""
        self.draft: Draft | None = None
        self.documents = 0
        self.calls = 0
        self.repairs: list[Repair] = []
        self._announced = False
        self._speculative = False
        """A further call, of which the model has so far chosen only that it begins."""
        self._cut: ClosureReason | None = None
        self._name_repair: RepairKind | None = None
        self._queue(already_written, framing=False)
        self._enter(start)
        self._write_forced()

    @property
    def ended(self) -> bool:
        return self.position is END

    @property
    def naming_first_call(self) -> bool:
        return self.documents == 0

    def admits(self, data: bytes) -> bool:
        """Whether `match` would take all of it. Changes nothing."""
        if not data or not self.unread.startswith(data[: len(self.unread)]):
            return False
        position: Position | None = self.position
        for byte in data[len(self.unread) :]:
            position = position and position.step(byte)
        return position is not None

    def match(self, data: bytes) -> tuple[int, bool]:
        """Follows a token through the unread text and beyond, for as long as it is legal.

        Returns how many of its bytes that was, and whether any of them was a choice."""
        chosen = False
        for offset, byte in enumerate(data):
            if offset < len(self.unread):
                if byte != self.unread[offset]:
                    return offset, chosen
            elif self._choose(byte):
                chosen = True
            else:
                return offset, chosen
        return len(data), chosen

    def mark_read(self, length: int) -> None:
        del self.unread[:length], self.unread_framing[:length]

    def end(self) -> None:
        """The model ended the reply where it was allowed to."""
        if self.draft:
            self.draft.finish()
            self._deliver(self.draft)
        self.position = END

    def stream(self) -> None:
        """Sends what is safe of the open document, unless a cut could still take it away."""
        whole_or_nothing = self.draft and self.draft.target.on_truncation != "close"
        if self.draft and not (whole_or_nothing or self._speculative or self._cut):
            self._send(self.draft)

    def cut(self, reason: ClosureReason) -> None:
        """From here on, whatever is written is the closer's doing."""
        self._cut = reason
        if self.naming_first_call:
            self._name_repair = "chosen"

    def close(self, tail: str) -> None:
        """Finishes the open call or answer. `tail` is the framing that ends a call."""
        while self.naming_first_call:
            self._name_repair = "filled"
            self._choose(self.position.legal()[0])
        draft = self.draft
        if draft is None or self._speculative:
            return
        if draft.target.on_truncation == "close":
            added, repairs = draft.close()
            call = self.calls if draft.target.tool else None
            self.repairs += [Repair(call, repair.pointer, repair.kind) for repair in repairs]
            self._queue(added, framing=False)
            self._queue(tail.encode() if draft.target.tool else b"", framing=True)
        self._deliver(draft)

    def _choose(self, byte: int) -> bool:
        if not self._write(byte, chosen=True):
            return False
        self._write_forced()
        return True

    def _write_forced(self) -> None:
        while not self.position.can_end and len(legal := self.position.legal()) == 1:
            self._write(legal[0], chosen=False)

    def _write(self, byte: int, chosen: bool) -> bool:
        before = self.position
        after = before.step(byte)
        if after is None:
            return False
        self.position = after
        self._queue(bytes((byte,)), framing=not isinstance(before, InDocument))
        if chosen:
            self._speculative = before.can_end and self.draft is None
        if self.draft is None:
            self._enter(after)
        elif isinstance(after, InDocument):
            self.draft.append(byte, after.cursor, chosen)
        else:
            self.draft.finish(bytes((byte,)))
            self._deliver(self.draft)
        return True

    def _queue(self, data: bytes, framing: bool) -> None:
        self.unread += data
        self.unread_framing += bytes((framing,)) * len(data)

    def _enter(self, position: Position) -> None:
        if isinstance(position, InDocument):
            self.draft = Draft(position.target)
            self.documents += 1
            self._announced = False

    def _deliver(self, draft: Draft) -> None:
        self.draft = None
        target = draft.target
        if self._cut and target.on_truncation == "error":
            what = f'the call to "{target.tool}"' if target.tool else "the formatted answer"
            remedy = "raise max_tokens" if self._cut == "max_tokens" else "shorten the prompt"
            raise ApiError(
                f'{what} was cut off ({self._cut}) and on_truncation is "error"; {remedy}',
                "on_truncation",
                "truncated",
                status=422,
            )
        if self._cut and target.on_truncation == "drop":
            self.repairs.append(Repair(None, None, "dropped", target.tool))
            return
        target.schema.verify(draft.text.decode())
        if self._name_repair:
            self.repairs.insert(0, Repair(self.calls, None, self._name_repair))
        self._send(draft)
        if target.tool:
            self.calls += 1

    def _send(self, draft: Draft) -> None:
        tool = draft.target.tool
        if tool and not self._announced:
            self._announced = True
            self._emit(CallOpened(self._choice, self.calls, tool))
        if text := draft.release():
            self._emit(
                Arguments(self._choice, self.calls, text) if tool else Text(self._choice, text)
            )
