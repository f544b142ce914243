"""The constrained part of a reply: delivers its calls as they are written, and closes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from serve.decode.draft import Draft
from serve.decode.plan import Target
from serve.decode.positions import END, InDocument, InFraming, InTags, Position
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
    Withheld,
)

_REMEDIES: dict[ClosureReason, str] = {
    "max_tokens": "raise max_tokens",
    "context": "shorten the prompt",
    "deadline": "try again, or ask for less",
}


class Transcript(Trail):
    def __init__(
        self,
        start: Position,
        choice: int,
        emit: Callable[[Event], None],
        already_written: bytes,
        on_call: Callable[[Draft], None] = lambda _: None,
        call_id: Callable[[str, int], str | None] = lambda *_: None,
        preview: Callable[[Event], None] = lambda _: None,
        emit_previewed: Callable[[Event], None] | None = None,
    ) -> None:
        """A call that may yet be withheld goes to `preview` as it is written, and to
        `emit_previewed`, or else `emit`, once it is whole."""
        super().__init__(start)
        self._choice = choice
        self._emit = emit
        self._preview = preview
        self._emit_previewed = emit_previewed or emit
        self._on_call = on_call
        self._call_id = call_id
        self.draft: Draft | None = None
        self.documents = 0
        self.calls = 0
        self.repairs: list[Repair] = []
        self.withheld: list[Withheld] = []
        self.may_open_calls = True
        self.wanted_more = False
        """The reply ended because the model began a call that it may not open."""
        self._last_target: Target | None = None
        self._opened: CallOpened | None = None
        self._speculative = False
        """A further call, of which the model has so far chosen only that it begins."""
        self._cut: ClosureReason | None = None
        self._name_repair: RepairKind | None = None
        self.unread += already_written
        self._enter(start)
        self.write_forced()

    @property
    def naming_first_call(self) -> bool:
        return self.documents == 0

    @property
    def will_close(self) -> Draft | None:
        """The open document, if a cut now would have it closed."""
        closes = self.draft and self.draft.target.on_truncation in ("close", "finish")
        return self.draft if closes and not self._speculative else None

    def open_targets(self, tools: Sequence[Target], after_name: bytes) -> list[Target]:
        """What the model is in the middle of: a document, or any tool whose name it may be writing.

        After a whole call it is that call, until the model has said whether its turn ends."""
        position = self.position
        if isinstance(position, InFraming) and position.between_calls and self._last_target:
            return [self._last_target]
        if self._speculative:
            return []
        if not isinstance(position, InFraming):
            return [position.target]
        names = {text for text, _ in position.branches}
        return [tool for tool in tools if f"{tool.tool}".encode() + after_name in names]

    def end(self) -> None:
        """The model ended the reply where it was allowed to."""
        if self.draft:
            self.draft.finish()
            self._deliver(self.draft)
        self.position = END

    def stream(self) -> None:
        """Sends what is safe of the open document, unless a cut could still take it away."""
        whole_or_nothing = self.draft and self.draft.target.on_truncation in ("drop", "error")
        if self.draft and not (whole_or_nothing or self._speculative or self._cut):
            self._send(self.draft)

    def commit(self, seen: Sequence[tuple[str, str]]) -> None:
        """The client has seen these calls, so nothing may take any of them back."""
        self._speculative = False
        if self.draft and self.calls < len(seen) and isinstance(self.position, InTags):
            owed = seen[self.calls][1].encode()[len(self.draft.text) :]
            arguments = self.position.arguments.beginning(owed)
            self.position = replace(self.position, arguments=arguments)
            self.draft.extend(arguments.released, chosen=True)
            self.write_forced()

    def cut(self, reason: ClosureReason) -> None:
        """From here on, whatever is written is the closer's doing."""
        self._cut = reason
        if self.naming_first_call:
            self._name_repair = "chosen"
        if self.draft and isinstance(self.position, InTags):
            self.draft.extend(self.position.arguments.likeliest_held, chosen=True)
        answer = self.draft if self.draft and self.draft.target.tool is None else None
        if answer and answer.target.withheld_if_cut and (text := answer.release_as_written()):
            self._emit(Text(self._choice, text))

    def close(self, tail: str | bytes) -> None:
        """Finishes the open call or answer. `tail` is the framing that ends a last call."""
        while self.naming_first_call:
            self._name_repair = "filled"
            self._choose(self.position.legal()[0])
        draft = self.draft
        if draft is None or self._speculative:
            return
        if draft.target.withheld_if_cut:
            self.repairs += [self._repair(draft.target, *repair) for repair in draft.close()[1]]
        elif self.will_close:
            added, repairs = draft.close()
            self.repairs += [self._repair(draft.target, *repair) for repair in repairs]
            whole, written = bytes(draft.text), draft.target.as_written
            self.unread += written(whole)[len(written(whole.removesuffix(added))) :]
            if draft.target.tool:
                self.unread += tail.encode() if isinstance(tail, str) else tail
        self._deliver(draft)

    def _write(self, byte: int, chosen: bool) -> bool:
        before = self.position
        if not super()._write(byte, chosen):
            return False
        after = self.position
        if not self.may_open_calls and _opens_another_call(before, after):
            self.position, self.wanted_more = END, True
            return True
        if chosen:
            self._speculative = isinstance(before, InFraming) and before.between_calls
        if isinstance(before, InFraming) and (passed := before.left_by(byte)):
            self._enter(before := passed)
        if self.draft is None:
            self._enter(after)
        elif isinstance(after, InTags):
            # What the readings disagreed on was the model's, whichever byte settles it.
            disputed = isinstance(before, InTags) and len(before.arguments.readings) > 1
            self.draft.extend(after.arguments.released, chosen or disputed)
        elif isinstance(before, InTags):
            last = before.arguments.step(byte)
            self.draft.finish(last.released if last else b"")
            self._deliver(self.draft)
        elif isinstance(after, InDocument):
            self.draft.append(byte, after.cursor, chosen)
        else:
            self.draft.finish(bytes((byte,)))
            self._deliver(self.draft)
        return True

    def _enter(self, position: Position) -> None:
        if isinstance(position, InFraming):
            return
        self.draft = Draft(position.target)
        self.documents += 1
        self._opened = None
        if isinstance(position, InTags):
            self.draft.extend(position.arguments.released, chosen=False)

    def _deliver(self, draft: Draft) -> None:
        self.draft = None
        target = self._last_target = draft.target
        if self._cut and target.on_truncation == "error":
            raise _cut_off(target, self._cut, 'on_truncation is "error"', "on_truncation")
        if self._cut and target.withheld_if_cut and target.eager:
            raise _cut_off(target, self._cut, "must not be run", "eager_input_streaming")
        if self._cut and target.on_truncation == "drop":
            self.repairs.append(Repair(None, None, "dropped", target.tool))
            return
        target.schema.verify(draft.text.decode())
        if self._name_repair:
            self.repairs.insert(0, self._repair(target, None, self._name_repair))
        if self._cut and target.withheld_if_cut:
            self.withheld.append(Withheld(target.tool, draft.text.decode()))
            return
        self._send(draft)
        if self._opened and _is_held(target):
            self._emit_previewed(self._opened)
            self._emit_previewed(Arguments(self._choice, self.calls, draft.text.decode()))
        if target.tool:
            self.calls += 1
            self._on_call(draft)

    def _repair(self, target: Target, pointer: str | None, kind: RepairKind) -> Repair:
        if target.tool is None or target.withheld_if_cut:
            return Repair(None, pointer, kind, target.tool)
        return Repair(self.calls, pointer, kind)

    def _send(self, draft: Draft) -> None:
        tool = draft.target.tool
        emit = self._preview if _is_held(draft.target) else self._emit
        if tool and not self._opened:
            call_id = self._call_id(tool, self.calls)
            self._opened = CallOpened(self._choice, self.calls, tool, call_id)
            emit(self._opened)
        if text := draft.release():
            emit(Arguments(self._choice, self.calls, text) if tool else Text(self._choice, text))


def _is_held(target: Target) -> bool:
    return target.tool is not None and target.withheld_if_cut and not target.eager


def _opens_another_call(before: Position, after: Position) -> bool:
    def between_calls(position: Position) -> bool:
        return isinstance(position, InFraming) and position.between_calls

    return between_calls(before) and not (between_calls(after) or after is END)


def _cut_off(target: Target, reason: ClosureReason, why: str, param: str) -> ApiError:
    what = f'the call to "{target.tool}"' if target.tool else "the formatted answer"
    message = f"{what} was cut off ({reason}) and {why}; {_REMEDIES[reason]}"
    return ApiError(message, param, "truncated", status=422)
