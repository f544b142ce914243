"""Decodes one choice: append what is forced, sample what is not, close what is cut."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace

import closer
from serve.decode.choices.ending import MAX_CLOSING_PASSES, Ending
from serve.decode.choices.passage import Passage
from serve.decode.choices.records import Recorder
from serve.decode.draft import Draft
from serve.decode.engine import Sampled, Session, Stretch
from serve.decode.ledger import Ledger
from serve.decode.plan import Plan
from serve.decode.positions import InFraming, Position, answer_start, call_start
from serve.decode.prose import Prose
from serve.decode.sampling import ban, reseed
from serve.decode.stepper import Stepper
from serve.decode.toolkit import Toolkit
from serve.decode.transcript import Transcript
from serve.events import Closure, ClosureReason, Event, Finished, Logprob, Text
from serve.schemas import blame

__all__ = ["MAX_SCORING_PASSES", "ChoiceDecoder", "Toolkit"]

MAX_SCORING_PASSES = MAX_CLOSING_PASSES


class ChoiceDecoder:
    def __init__(
        self,
        toolkit: Toolkit,
        plan: Plan,
        session: Session,
        room: int,
        choice: int,
        emit: Callable[[Event], None],
        recorder: Recorder | None = None,
    ) -> None:
        self._kit = toolkit
        self._plan = plan
        self._session = session
        self._choice = choice
        self._passage = Passage(toolkit.tokenizer, toolkit.forced, plan.dialect)
        """The reply ahead of the call or the formatted answer in progress."""
        self._emit = (lambda event: recorder.take(event, self._passage)) if recorder else emit
        sampling = plan.request.sampling
        self._sampling = reseed(sampling, f"choice {choice}") if choice else sampling
        self._ledger = Ledger(plan.request.max_tokens, room, self._report_logprob)
        self._stepper = Stepper(toolkit, plan.request, self._sampling, session, self._ledger)

    async def run(self) -> None:
        self._kit.decoding.add(self)
        try:
            await self._reply()
        finally:
            self._kit.decoding.remove(self)

    async def _reply(self) -> None:
        plan = self._plan
        if plan.must_call:
            await self._constrained(self._begin(call_start(plan, plan.dialect.opener)))
        elif plan.answer is None:
            await self._prose()
        elif not plan.tools:
            await self._constrained(self._begin(answer_start(plan.answer)))
        else:
            await self._call_or_answer(answer_start(plan.answer))

    async def _prose(self) -> None:
        """Samples freely, until the text ends or the model opens a call."""
        plan = self._plan
        prose = Prose(plan.request.stop, plan.dialect.opener if plan.tools else None)
        ended = False
        async with aclosing(self._session.sample([], 0, self._free_stretch())) as tokens:
            async for sampled in tokens:
                self._ledger.usage.sampled_tokens += 1
                data = self._kit.forced.spell(sampled.token)
                self._say(prose.feed(data))
                if prose.after_opener is not None:
                    break
                self._ledger.add(sampled, chosen=True)
                ended = prose.stopped or self._ends_reply(sampled)
                if ended:
                    break
        if prose.after_opener is None:
            self._say(prose.flush(cut=not ended))
            self._finish(
                None if ended else Closure(self._ledger.limit_reached or "context"), calls=0
            )
            return
        through_opener = data[: len(data) - len(prose.after_opener)]
        self._passage = self._passage.before_opener(self._ledger.tokens, through_opener)
        transcript = self._begin(call_start(plan, ""), through_opener)
        self._stepper.take(transcript, sampled, data, chosen=True)
        await self._constrained(transcript)

    async def _call_or_answer(self, answer: Position) -> None:
        """The first token is unmasked, so the format does not tilt the model's decision."""
        stretch = replace(self._free_stretch(), max_tokens=1)
        (sampled,) = [token async for token in self._session.sample([], 0, stretch)]
        self._ledger.usage.sampled_tokens += 1
        data = self._kit.forced.spell(sampled.token)
        opener = self._plan.dialect.opener
        if opener.encode() in self._kit.forced.markers:
            calls = data == opener.encode()
        else:
            calls = bool(data.strip()) and opener.encode().startswith(data.lstrip()[: len(opener)])
        transcript = self._begin(call_start(self._plan, opener) if calls else answer)
        self._stepper.take(transcript, sampled, data, chosen=True)
        await self._constrained(transcript)

    def _free_stretch(self) -> Stretch:
        plan = self._plan
        markers = dict(self._kit.forced.markers) if plan.request.tools else {}
        opener = markers.pop(plan.dialect.opener.encode(), None) if plan.tools else None
        return Stretch(
            self._ledger.tokens_left,
            ban(self._sampling, markers.values()),
            pause_tokens=() if opener is None else (opener,),
        )

    def _begin(self, start: Position, already_written: bytes = b"") -> Transcript:
        return Transcript(start, self._choice, self._emit, already_written, self._pass_call)

    def _pass_call(self, call: Draft) -> None:
        self._passage = self._passage.after_call(call.target, bytes(call.text))

    async def _constrained(self, transcript: Transcript) -> None:
        try:
            await self._write(transcript)
        except closer.WorkLimitError as error:
            if transcript.draft is None:
                raise
            raise blame(transcript.draft.target.tool, str(error), "invalid_schema") from None

    async def _write(self, transcript: Transcript) -> None:
        closure = None
        await transcript.write_all_forced()
        while not transcript.ended:
            if self._ledger.usage.sampled_tokens:  # Or the stream would stall in the queue.
                transcript.stream()
            forced = self._append_forced(transcript)
            if reason := self._ledger.limit_reached:
                closure = await self._close(transcript, reason)
                break
            await self._stepper.advance(transcript, forced)
        self._ledger.add_forced(self._kit.forced.take_all(transcript))
        self._finish(closure, transcript.calls)

    async def _close(self, transcript: Transcript, reason: ClosureReason) -> Closure:
        transcript.cut(reason)
        ending = Ending(self._plan, self._kit.index, self._session, self._ledger.room)
        if transcript.naming_first_call and isinstance(transcript.position, InFraming):
            rest = await ending.rest_of_name(self._passage, transcript.position.written)
            transcript.match(bytes(transcript.unread) + (rest or b""))
            await transcript.write_all_forced()
        if draft := transcript.will_close:
            await ending.choose_values(self._passage, draft)
        self._ledger.usage.scoring_passes += ending.passes
        transcript.close(self._plan.dialect.after_arguments + self._plan.dialect.closer)
        return Closure(reason, tuple(transcript.repairs))

    def _append_forced(self, transcript: Transcript) -> int:
        """Moves forced text into the reply's tokens, and returns how many that made."""
        at_least = self._ledger.trimmed[1] if self._ledger.trimmed else 0
        return self._ledger.add_forced(self._kit.forced.take(transcript, at_least))

    def _ends_reply(self, sampled: Sampled) -> bool:
        return sampled.token in self._kit.tokenizer.vocabulary.stop_ids

    def _report_logprob(self, sampled: Sampled) -> None:
        if (wanted := self._sampling.top_logprobs) is not None:
            spell = self._kit.forced.spell
            top = tuple((spell(token), logprob) for token, logprob in sampled.top[:wanted])
            self._emit(Logprob(self._choice, spell(sampled.token), sampled.logprob, top))

    def _say(self, text: str) -> None:
        if text:
            self._emit(Text(self._choice, text))

    def _finish(self, closure: Closure | None, calls: int) -> None:
        usage = replace(self._ledger.usage, cached_tokens=self._session.cached_tokens or 0)
        if closure:
            self._emit(Finished(self._choice, "length", closure, usage))
        else:
            self._emit(Finished(self._choice, "tool_calls" if calls else "stop", None, usage))
