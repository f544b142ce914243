"""The constrained part of a reply: delivers its calls as they are written, and closes them."""

from collections.abc import Callable

from serve.decode.draft import Draft
from serve.decode.positions import END, InDocument, Position
from serve.decode.trail import Trail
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


class Transcript(Trail):
    def __init__(
        self,
        start: Position,
        choice: int,
        emit: Callable[[Event], None],
        already_written: bytes,
        on_call: Callable[[Draft], None] = lambda _: None,
    ) -> None:
        super().__init__(start)
        self._choice = choice
        self._emit = emit
        self._on_call = on_call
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
        self.write_forced()

    @property
    def naming_first_call(self) -> bool:
        return self.documents == 0

    @property
    def will_close(self) -> Draft | None:
        """The open document, if a cut now would have it closed and delivered."""
        closes = self.draft and self.draft.target.on_truncation == "close"
        return self.draft if closes and not self._speculative else None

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

    def _write(self, byte: int, chosen: bool) -> bool:
        before = self.position
        if not super()._write(byte, chosen):
            return False
        after = self.position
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
            self._on_call(draft)

    def _send(self, draft: Draft) -> None:
        tool = draft.target.tool
        if tool and not self._announced:
            self._announced = True
            self._emit(CallOpened(self._choice, self.calls, tool))
        if text := draft.release():
            self._emit(
                Arguments(self._choice, self.calls, text) if tool else Text(self._choice, text)
            )
