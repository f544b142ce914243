"""Decodes one choice: its thinking, its prose, and then its calls or its formatted answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import closer
from serve.decode.choices.ending import MAX_CLOSING_PASSES, Ending
from serve.decode.choices.passage import Passage
from serve.decode.choices.records import Recorder
from serve.decode.deadline import CLOSING_GRACE_S, Deadline
from serve.decode.draft import Draft
from serve.decode.engine import Sampled, Session
from serve.decode.free import FreeSampler
from serve.decode.headers import choose_header
from serve.decode.ledger import Ledger
from serve.decode.openings import Intent, position_after, watch_for_calls
from serve.decode.plan import Plan, Target
from serve.decode.positions import InFraming, Position, answer_start, call_start
from serve.decode.prose import Prose
from serve.decode.resume import calls_as_written, replay
from serve.decode.sampling import reseed
from serve.decode.stepper import Stepper
from serve.decode.thinking import Thinker
from serve.decode.toolkit import Toolkit
from serve.decode.transcript import Transcript
from serve.events import Closure, ClosureReason, Event, Finished, Logprob, Reasoning, Text
from serve.request import Sent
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
        request = plan.request
        self._kit = toolkit
        self._plan = plan
        self._session = session
        self._choice = choice
        self._passage = Passage(
            toolkit.tokenizer, toolkit.forced, plan.dialect, past_calls=plan.past_calls
        )
        """The reply ahead of the call or the formatted answer in progress."""
        self._emit = (lambda event: recorder.take(event, self._passage)) if recorder else emit
        sampling = reseed(request.sampling, f"choice {choice}") if choice else request.sampling
        ledger = self._ledger = Ledger(
            request.max_tokens, room, self._report_logprob, request.deadline
        )
        self._stepper = Stepper(toolkit, request, sampling, session, ledger)
        self._free = FreeSampler(toolkit, plan, sampling, session, ledger)
        self._thinker: Thinker | None = None
        if plan.thinking:
            say = partial(self._say, kind=Reasoning)
            self._thinker = Thinker(toolkit, plan, plan.thinking, self._free, ledger, say)

    async def run(self) -> None:
        sent = self._plan.request.sent_of(self._choice)
        self._kit.decoding.add(self)
        try:
            self._ledger.resumed = sent != Sent()
            if self._thinker:
                self._thinker.recall(sent.reasoning)
            if sent.text or sent.calls:
                await self._resume(sent)
            elif self._plan.dialect.before_answer:
                await self._reply_in_parts()
            else:
                await self._reply()
        finally:
            self._kit.decoding.remove(self)

    async def _reply(self) -> None:
        plan = self._plan
        if self._thinker and self._thinker.stage == "before":
            await self._thinker.see_if_it_opens()
        thought = await self._think()
        if plan.must_call:
            await self._constrained(self._begin(call_start(plan, plan.dialect.opener)))
        elif plan.answer and plan.tools:
            await self._call_or_answer(plan.answer)
        else:
            await self._answer(after_thought=thought)

    async def _reply_in_parts(self) -> None:
        plan, dialect, thinker = self._plan, self._plan.dialect, self._thinker
        last = [dialect.opener] * bool(plan.tools) + [dialect.before_answer] * (not plan.must_call)
        thoughts = [plan.thinking.opener] if plan.thinking and not await self._think() else []
        thoughts += [dialect.before_aside] if dialect.before_aside and plan.tools else []
        while True:
            may_think = thinker and thinker.tokens_left > 1
            header = await self._header([*thoughts, *last] if may_think else last)
            if thinker is None or header in last:
                break
            del thoughts[: thoughts.index(header) + 1]
            thinker.reopen()
            await self._think()
        if header == dialect.opener:
            await self._constrained(self._begin(call_start(plan, "")))
        else:
            self._passage = self._passage.through(self._ledger.tokens)
            await self._answer()

    async def _resume(self, sent: Sent) -> None:
        plan, ledger, alphabet = self._plan, self._ledger, self._kit.forced.alphabet
        if self._thinker and self._thinker.stage == "inside":
            self._thinker.end()
        if sent.text:
            ledger.add_forced(alphabet.encode(plan.pack(plan.dialect.before_answer)))
        if plan.answer is None:
            for token in self._kit.tokenizer.encode_text(sent.text):
                ledger.add(Sampled(token), chosen=True)
        self._passage = self._passage.after_thought(ledger.tokens)
        if sent.calls:
            start = call_start(plan, plan.dialect.opener)
            text = calls_as_written(plan, self._passage, sent.calls)
        elif plan.answer:
            start, text = answer_start(plan.answer), sent.text.encode()
        else:
            await self._prose()
            return
        transcript = self._begin(start)
        await replay(text, transcript, self._kit.forced, self._stepper, ledger)
        transcript.commit(sent.calls)
        await self._constrained(transcript)

    async def _think(self) -> bool:
        if not (self._thinker and self._thinker.stage == "inside"):
            return False
        await self._thinker.think()
        self._passage = self._passage.after_thought(self._ledger.tokens)
        return True

    async def _header(self, headers: list[str]) -> str:
        return await choose_header(headers, self._kit.forced, self._stepper, self._ledger)

    async def _answer(self, after_thought: bool = False) -> None:
        if self._plan.answer:
            await self._constrained(self._begin(answer_start(self._plan.answer)))
        else:
            await self._prose(skips_space=after_thought)

    async def _prose(self, skips_space: bool = False) -> None:
        """Samples freely, until the text ends or the model opens a call."""
        prose = watch_for_calls(self._plan, self._plan.request.stop)
        prose.skips_space = skips_space
        if skips_space and self._thinker:
            self._say(prose.feed(self._thinker.overrun))
        spell = self._kit.forced.spell if self._plan.tools else self._kit.tokenizer.spell
        last = None

        def take(sampled: Sampled) -> bool:
            nonlocal last
            last = sampled
            self._say(prose.feed(spell(sampled.token)))
            if prose.after_opener is None:
                self._ledger.add(sampled, chosen=True)
            return bool(prose.ending) or self._free.ends_reply(sampled)

        await self._free.prose(take, self._ledger.tokens_left)
        if last and prose.after_opener is not None:
            await self._open_call(prose, last)
            return
        ended = prose.stopped or (last is not None and self._free.ends_reply(last))
        self._say(prose.flush(cut=not ended))
        closure = None if ended else Closure(self._ledger.limit_reached or "context")
        self._finish(closure, calls=0, stop_string=prose.ending.decode() or None)

    async def _call_or_answer(self, answer: Target) -> None:
        intent = Intent(self._plan, self._kit.forced, self._free)
        await intent.find(self._ledger.tokens_left)
        if intent.prose.after_opener is not None:
            *before, last = intent.tokens
            for sampled in before:
                self._ledger.add(sampled, chosen=True)
            await self._open_call(intent.prose, last)
            return
        # What the format admits of the text is kept. The decision costs a token either way.
        transcript = self._begin(answer_start(answer))
        for count, sampled in enumerate(intent.tokens):
            await transcript.write_all_forced()
            data = self._kit.forced.alphabet.spell(sampled.token)
            if not self._stepper.take(transcript, sampled, data, chosen=not count):
                break
        await self._constrained(transcript)

    async def _open_call(self, prose: Prose, last: Sampled) -> None:
        """`last` is the token in which the opener ended."""
        rest = len(prose.after_opener or b"")
        text = self._kit.forced.spell(last.token)
        self._passage = self._passage.before_opener(
            self._ledger.tokens, text[: len(text) - rest], prose.ending
        )
        data = self._kit.forced.alphabet.spell(last.token)
        transcript = self._begin(position_after(self._plan, prose), data[: len(data) - rest])
        self._stepper.take(transcript, last, data, chosen=True)
        await self._constrained(transcript)

    def _begin(self, start: Position, already_written: bytes = b"") -> Transcript:
        return Transcript(
            start, self._choice, self._emit, already_written, self._pass_call, self._plan.call_id
        )

    def _pass_call(self, call: Draft) -> None:
        self._passage = self._passage.after_call(call.target, bytes(call.text))

    async def _constrained(self, transcript: Transcript) -> None:
        try:
            reason = await self._stepper.follow(transcript)
            closure = await self._close(transcript, reason) if reason else None
        except closer.WorkLimitError as error:
            if transcript.draft is None:
                raise
            raise blame(transcript.draft.target.tool, str(error), "invalid_schema") from None
        self._ledger.add_forced(self._kit.forced.take_all(transcript))
        self._finish(closure, transcript.calls)

    async def _close(self, transcript: Transcript, reason: ClosureReason) -> Closure:
        plan = self._plan
        transcript.cut(reason)
        ending = Ending(plan, self._kit.index, self._session, self._ledger.room)
        async with Deadline(plan.request.deadline, CLOSING_GRACE_S).bounding():
            if transcript.naming_first_call and isinstance(transcript.position, InFraming):
                rest = await ending.rest_of_name(self._passage, transcript.position.written)
                transcript.match(bytes(transcript.unread) + (rest or b""))
                await transcript.write_all_forced()
            if draft := transcript.will_close:
                await ending.choose_values(self._passage, draft)
        self._ledger.usage.scoring_passes += ending.passes
        transcript.close(plan.pack(plan.dialect.ending + plan.dialect.after_calls))
        return Closure(reason, tuple(transcript.repairs))

    def _report_logprob(self, sampled: Sampled) -> None:
        if (wanted := self._plan.request.sampling.top_logprobs) is not None:
            spell = self._kit.forced.spell
            top = tuple((spell(token), logprob) for token, logprob in sampled.top[:wanted])
            self._emit(Logprob(self._choice, spell(sampled.token), sampled.logprob, top))

    def _say(self, text: str, kind: type[Text | Reasoning] = Text) -> None:
        if text:
            self._emit(kind(self._choice, text))

    def _finish(self, closure: Closure | None, calls: int, stop_string: str | None = None) -> None:
        usage = replace(self._ledger.usage, cached_tokens=self._session.cached_tokens or 0)
        if closure:
            self._emit(Finished(self._choice, "length", closure, usage))
        else:
            self._emit(
                Finished(self._choice, "tool_calls" if calls else "stop", None, usage, stop_string)
            )
