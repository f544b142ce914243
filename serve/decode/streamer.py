"""The constrained part of a reply: delivers its calls as they are written, and closes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import closer
from serve.decode.document import PartialDocument
from serve.decode.overrides.retry import OverriddenError, vetoes
from serve.decode.overrides.verdict import judge
from serve.decode.plan import Target
from serve.decode.states import InDocument, InTransducer, Start
from serve.errors import ApiError
from serve.events import (
    Arguments,
    CallOpened,
    ClosureReason,
    Event,
    Overridden,
    Repair,
    RepairKind,
    Text,
    Withheld,
)
from serve.matching.matcher import CallMatcher
from serve.matching.states import END, InFraming, State

_REMEDIES: dict[ClosureReason, str] = {
    "max_tokens": "raise max_tokens",
    "context": "shorten the prompt",
    "deadline": "try again, or ask for less",
}


class ToolCallStreamer(CallMatcher):
    def __init__(
        self,
        start: Start,
        choice: int,
        emit: Callable[[Event], None],
        already_written: bytes = b"",
        on_call: Callable[[PartialDocument], None] = lambda _: None,
        call_id: Callable[[str, int], str | None] = lambda *_: None,
        preview: Callable[[Event], None] = lambda _: None,
        emit_previewed: Callable[[Event], None] | None = None,
    ) -> None:
        """A call that may yet be withheld goes to `preview` as it is written, and to
        `emit_previewed`, or else `emit`, once it is whole."""
        super().__init__(start.state, start.written)
        self.stage = start.stage
        self._choice = choice
        self._emit = emit
        self._preview = preview
        self._emit_previewed = emit_previewed or emit
        self._on_call = on_call
        self._call_id = call_id
        self.document: PartialDocument | None = None
        self.documents = self._document_start = 0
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
        self.asks = True
        """Whether restricted values are left to the model, to see what it wants of them."""
        self._name_repair: RepairKind | None = None
        self._fed: tuple[InDocument, bytes, closer.Cursor | None] | None = None
        self.unread += already_written
        self._enter(start.state)
        self.write_forced()

    @property
    def naming_first_call(self) -> bool:
        return self.documents == 0

    @property
    def will_close(self) -> PartialDocument | None:
        """The open document, if a cut now would have it closed."""
        closes = self.document and self.document.target.on_truncation in ("close", "finish")
        return self.document if closes and not self._speculative else None

    @property
    def leaves_to_model(self) -> bool:
        document, state = self.document, self.state
        if not (self.asks and document and document.target.restricted):
            return False
        path = state.restricted_at() if isinstance(state, InDocument | InTransducer) else None
        return path is not None and path not in document.asked

    def stop_asking(self) -> None:
        """From here on, forced text is written in restricted values too."""
        self.asks = False
        self.write_forced()
        if self.document and self.state.can_end and not self.state.legal():
            self.end()

    def open_targets(self, tools: Sequence[Target], after_name: bytes) -> list[Target]:
        """What the model is in the middle of: a document, or any tool whose name it may be writing.

        After a whole call it is that call, until the model has said whether its turn ends."""
        state = self.state
        if isinstance(state, InFraming) and state.between_calls and self._last_target:
            return [self._last_target]
        if self._speculative:
            return []
        if not isinstance(state, InFraming):
            return [self.document.target] if self.document else []
        names = {text for text, _ in state.branches}
        return [tool for tool in tools if f"{tool.tool}".encode() + after_name in names]

    def end(self) -> None:
        """The model ended the reply where it was allowed to."""
        if self.document:
            self.document.finish()
            self._deliver(self.document)
        self.state = END

    def stream(self) -> None:
        """Sends what is safe of the open document, unless a cut could still take it away."""
        document = self.document
        if document is None or document.target.on_truncation in ("drop", "error"):
            return
        if not (self._speculative or self._cut or _may_be_bent(document)):
            self._send(document)

    def commit(self, seen: Sequence[tuple[str, str]]) -> None:
        """The client has seen these calls, so nothing may take any of them back."""
        self._speculative = False
        if self.document and self.calls < len(seen) and isinstance(self.state, InTransducer):
            owed = seen[self.calls][1].encode()[len(self.document.text) :]
            arguments = self.state.arguments.beginning(owed)
            self.state = replace(self.state, arguments=arguments)
            self.document.extend(arguments.released, chosen=True)
            self.write_forced()

    @property
    def arguments_as_written(self) -> bytes:
        """Of the latest call."""
        return bytes(self.written[self._document_start :])

    def cut(self, reason: ClosureReason) -> None:
        """From here on, whatever is written is the closer's doing."""
        self._cut, self.asks = reason, False
        if self.naming_first_call:
            self._name_repair = "chosen"
        if self.document and isinstance(self.state, InTransducer):
            self.document.extend(self.state.arguments.likeliest_held, chosen=True)
        answer = self.document if self.document and self.document.target.tool is None else None
        if answer and answer.target.withheld_if_cut and (text := answer.release_as_written()):
            self._emit(Text(self._choice, text))

    def close(self, tail: str | bytes) -> None:
        """Finishes the open call or answer. `tail` is the framing that ends a last call."""
        while self.naming_first_call:
            self._name_repair = "filled"
            self._choose(self.state.legal()[0])
        document = self.document
        if document is None or self._speculative:
            return
        if document.target.withheld_if_cut:
            self.repairs += [
                self._repair(document.target, *repair) for repair in document.close()[1]
            ]
        elif self.will_close:
            added, repairs = document.close()
            self.repairs += [self._repair(document.target, *repair) for repair in repairs]
            whole, state = bytes(document.text), self.state
            if isinstance(state, InTransducer):
                added = state.arguments.rest(
                    self.arguments_as_written, whole.removesuffix(added), whole
                )
            self.unread += added
            if document.target.tool:
                self.unread += tail.encode() if isinstance(tail, str) else tail
        self._deliver(document)

    def admits(self, data: bytes) -> bool:
        state, rest = self.state, data[len(self.unread) :]
        if isinstance(state, InDocument) and rest and b"}" not in rest:  # So it stays inside.
            return data.startswith(self.unread) and self._after(state, rest) is not None
        return super().admits(data)

    def match(self, data: bytes) -> tuple[int, bool]:
        """Takes text inside a string or a key in one piece, which is several times as quick."""
        state, text = self.state, data[len(self.unread) :]
        if isinstance(state, InDocument) and self.document and state.cursor.quoted:
            inside = text and b'"' not in text and data.startswith(self.unread)
            if inside and not self._awaits_forced and (cursor := self._after(state, text)):
                self._advance(text, state.at(cursor))
                self.document.append_text(text, cursor, chosen=True)
                self._speculative, self._awaited = False, 0
                self.write_forced()
                return len(data), True
        return super().match(data)

    def _after(self, state: InDocument, text: bytes) -> closer.Cursor | None:
        """Remembers its last answer, since a token is first admitted and then matched."""
        if self._fed is None or self._fed[0] is not state or self._fed[1] != text:
            cursor = state.cursor.copy()
            self._fed = (state, text, cursor if cursor.feed(text) else None)
        return self._fed[2]

    def _skip_forced(self, most: int) -> bool:
        state = self.state
        if not (isinstance(state, InDocument) and self.document and state.cursor.quoted):
            return super()._skip_forced(most)
        if text := (cursor := state.cursor.copy()).feed_forced_text(most):
            self._advance(text, state.at(cursor))
            self.document.append_text(text, cursor, chosen=False)
        return bool(text)

    def _write(self, byte: int, chosen: bool) -> bool:
        before = self.state
        if not super()._write(byte, chosen):
            return False
        after = self.state
        if not self.may_open_calls and _opens_another_call(before, after):
            self.state, self.wanted_more = END, True
            return True
        if chosen:
            self._speculative = isinstance(before, InFraming) and before.between_calls
        if isinstance(before, InFraming) and (passed := before.left_by(byte)):
            self._enter(before := passed, taken=1)
        if self.document is None:
            self._enter(after)
        elif isinstance(after, InTransducer):
            # What the readings disagreed on was the model's, whichever byte settles it.
            disputed = isinstance(before, InTransducer) and len(before.arguments.readings) > 1
            self.document.extend(after.arguments.released, chosen or disputed)
        elif isinstance(before, InTransducer):
            last = before.arguments.step(byte)
            self.document.finish(last.released if last else b"")
            self._deliver(self.document)
        elif isinstance(after, InDocument):
            self.document.append(byte, after.cursor, chosen)
        else:
            self.document.finish(bytes((byte,)))
            self._deliver(self.document)
        return True

    def _enter(self, state: State, taken: int = 0) -> None:
        """`taken` bytes of the document have been written."""
        if not isinstance(state, InDocument | InTransducer):
            return
        self.document = PartialDocument(state.target)
        self.documents += 1
        self._document_start = len(self.written) - taken
        self._opened = None
        if isinstance(state, InTransducer):
            self.document.extend(state.arguments.released, chosen=False)

    def _deliver(self, document: PartialDocument) -> None:
        self.document = None
        target = self._last_target = document.target
        if self._cut and target.on_truncation == "error":
            raise cut_off(target.tool, self._cut, 'on_truncation is "error"', "on_truncation")
        if self._cut and target.withheld_if_cut and target.eager:
            raise cut_off(target.tool, self._cut, "must not be run", "eager_input_streaming")
        if self._cut and target.on_truncation == "drop":
            self.repairs.append(Repair(None, None, "dropped", target.tool))
            return
        if document.wishes:
            self._judge(document)
        target.schema.verify(bytes(document.text))
        if self._name_repair:
            self.repairs.insert(0, self._repair(target, None, self._name_repair))
        if self._cut and target.withheld_if_cut:
            self.withheld.append(Withheld(target.tool, document.text.decode()))
            return
        self._send(document)
        if self._opened and _is_held(target):
            self._emit_previewed(self._opened)
            self._emit_previewed(Arguments(self._choice, self.calls, document.text.decode()))
        if target.tool:
            self.calls += 1
            self.written.clear()
            self._on_call(document)

    def _judge(self, document: PartialDocument) -> None:
        target, text = document.target, bytes(document.text)
        # Under `force`, the masked value is delivered whatever it is.
        fixed = len(text) if target.on_override == "force" else document.released_length
        verdict = judge(target, text, document.wishes, fixed)
        document.rewrite(verdict.mended)
        if not verdict.breaches:
            return
        withheld = bool(self._cut and target.withheld_if_cut)
        # A cut leaves nothing to try again with, and whoever has it closed wants a call regardless.
        rejects = not self._cut or (target.on_override == "error" and not withheld)
        if rejects and vetoes(target, verdict):
            raise OverriddenError(target, verdict)
        overrides = tuple(breach.override for breach in verdict.breaches)
        self._emit(Overridden(self._choice, overrides, "withheld" if withheld else "delivered"))

    def _repair(self, target: Target, pointer: str | None, kind: RepairKind) -> Repair:
        if target.tool is None or target.withheld_if_cut:
            return Repair(None, pointer, kind, target.tool)
        return Repair(self.calls, pointer, kind)

    def _send(self, document: PartialDocument) -> None:
        tool = document.target.tool
        emit = self._preview if _is_held(document.target) else self._emit
        if tool and not self._opened:
            call_id = self._call_id(tool, self.calls)
            self._opened = CallOpened(self._choice, self.calls, tool, call_id)
            emit(self._opened)
        if text := document.release():
            emit(Arguments(self._choice, self.calls, text) if tool else Text(self._choice, text))


def _is_held(target: Target) -> bool:
    may_be_kept_back = target.withheld_if_cut or target.may_be_rejected
    return target.tool is not None and may_be_kept_back and not target.eager


def _may_be_bent(document: PartialDocument) -> bool:
    """Whether it has, or is in the middle of, a value for which it could yet be rejected."""
    if not document.target.may_be_rejected:
        return False
    cursor = document.cursor
    in_value = cursor.place == "value" and cursor.restricted is not None
    return in_value or bool(document.wishes)


def _opens_another_call(before: State, after: State) -> bool:
    def between_calls(state: State) -> bool:
        return isinstance(state, InFraming) and state.between_calls

    return between_calls(before) and not (between_calls(after) or after is END)


def cut_off(tool: str | None, reason: ClosureReason, why: str, param: str) -> ApiError:
    what = f'the call to "{tool}"' if tool else "the formatted answer"
    message = f"{what} was cut off ({reason}) and {why}; {_REMEDIES[reason]}"
    return ApiError(message, param, "truncated", status=422)
