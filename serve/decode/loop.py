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
from serve.decode.openings import Intent, position_after, rest_of_opener, watch_for_calls
from serve.decode.plan import Plan, Target
from serve.decode.positions import InFraming, Position, answer_start, call_start
from serve.decode.prose import Prose
from serve.decode.resume import calls_as_written, replay
from serve.decode.sampling import reseed
from serve.decode.stepper import Stepper
from serve.decode.thinking import Thinker
from serve.decode.toolkit import Toolkit
from serve.decode.transcript import Transcript
from serve.events import (
    Closure,
    ClosureReason,
    Event,
    Finished,
    FinishReason,
    Logprob,
    Reasoning,
    Text,
)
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
        self._recorder = recorder
        self._ending = Ending(plan, toolkit.index, session, room)
        self._passage = Passage(
            toolkit.tokenizer, toolkit.forced, plan.dialect, past_calls=plan.past_calls
        )
        """The reply ahead of the call or the formatted answer in progress."""
        self._emit = (lambda event: recorder.take(event, self._passage)) if recorder else emit
        sampling = reseed(request.sampling, f"choice {choice}") if choice else request.sampling
        ledger = self._ledger = Ledger(
            request.max_tokens, room, self._report_logprob, request.deadline
        )
        self._to_decide = plan.allowance if plan.finishes else 0
        """Tokens beyond the budget in which the model may show which document it means to write."""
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
            with self._ledger.allowing(self._to_decide):
                transcript = await self._call_or_answer(plan.answer)
            await self._constrained(transcript)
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
            last = plan.tool_named(sent.calls[-1][0])
        elif plan.answer:
            start, text, last = answer_start(plan.answer), sent.text.encode(), plan.answer
        else:
            await self._prose()
            return
        transcript = self._begin(start)
        with ledger.allowing(plan.allowance if last.finishes else 0):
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
        with self._ledger.allowing(self._to_decide if self._plan.needs_document else 0):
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
            await self._constrained(self._open_call(prose, [last]))
            return
        ended = prose.stopped or (last is not None and self._free.ends_reply(last))
        if not ended and (transcript := await self._open_cut_call(prose)):
            await self._constrained(transcript)
            return
        self._say(prose.flush(cut=not ended))
        if ended:
            self._finish("stop", stop_string=prose.ending.decode() or None)
        else:
            self._finish("length", Closure(self._ledger.limit_reached or "context"))

    async def _open_cut_call(self, prose: Prose) -> Transcript | None:
        """An opener may take several tokens, and the budget may have ended among them."""
        with self._ledger.allowing(self._to_decide):
            most = self._ledger.tokens_left
            if (rest := await rest_of_opener(prose, self._kit.forced, self._free, most)) is None:
                return None
            opened, text, tokens = rest
            self._say(text)
            return self._open_call(opened, tokens)

    async def _call_or_answer(self, answer: Target) -> Transcript:
        intent = Intent(self._plan, self._kit.forced, self._free)
        await intent.find(self._ledger.tokens_left)
        if intent.prose.after_opener is not None:
            return self._open_call(intent.prose, intent.tokens)
        # What the format admits of the text is kept. The decision costs a token either way.
        transcript = self._begin(answer_start(answer))
        for count, sampled in enumerate(intent.tokens):
            await transcript.write_all_forced()
            data = self._kit.forced.alphabet.spell(sampled.token)
            if not self._stepper.take(transcript, sampled, data, chosen=not count):
                break
        return transcript

    def _open_call(self, prose: Prose, tokens: list[Sampled]) -> Transcript:
        """`tokens` are yet to be counted, and the opener ended in the last of them."""
        *before, last = tokens
        for sampled in before:
            self._ledger.add(sampled, chosen=True)
        rest = len(prose.after_opener or b"")
        text = self._kit.forced.spell(last.token)
        self._passage = self._passage.before_opener(
            self._ledger.tokens, text[: len(text) - rest], prose.ending
        )
        data = self._kit.forced.alphabet.spell(last.token)
        transcript = self._begin(position_after(self._plan, prose), data[: len(data) - rest])
        self._stepper.take(transcript, last, data, chosen=True)
        return transcript

    def _begin(self, start: Position, already_written: bytes = b"") -> Transcript:
        return Transcript(
            start,
            self._choice,
            self._emit,
            already_written,
            self._pass_call,
            self._plan.call_id,
            self._preview,
            self._recorder.forward if self._recorder else None,
        )

    def _preview(self, event: Event) -> None:
        if self._recorder:
            self._recorder.preview(event, self._passage)

    def _pass_call(self, call: Draft) -> None:
        self._passage = self._passage.after_call(call.target, bytes(call.text))

    async def _constrained(self, transcript: Transcript) -> None:
        try:
            reason = await self._stepper.follow(transcript)
            if reason == "max_tokens" and await self._may_finish(transcript):
                transcript.may_open_calls = False
                with self._ledger.allowing(self._plan.allowance):
                    reason = await self._stepper.follow(transcript)
            if reason:
                await self._close(transcript, reason)
        except closer.WorkLimitError as error:
            if transcript.draft is None:
                raise
            raise blame(transcript.draft.target.tool, str(error), "invalid_schema") from None
        self._ledger.add_forced(self._kit.forced.take_all(transcript))
        repairs, withheld = tuple(transcript.repairs), tuple(transcript.withheld)
        closure = Closure(reason or "max_tokens", repairs, self._ledger.overrun, withheld)
        if reason or transcript.wanted_more:
            self._finish("length", closure)
        else:
            ending: FinishReason = "tool_calls" if transcript.calls else "stop"
            self._finish(ending, closure if closure.overrun_tokens else None)

    async def _may_finish(self, transcript: Transcript) -> bool:
        """Whether the allowance applies to what the budget ended in."""
        plan, position = self._plan, transcript.position
        targets = transcript.open_targets(plan.tools, plan.after_name(transcript.calls))
        finishing = sum(target.finishes for target in targets)
        if finishing in (0, len(targets)):
            return finishing > 0
        if not (transcript.naming_first_call and isinstance(position, InFraming)):
            return False
        # For some of these tools the budget is a hard limit, so the name is weighed, not sampled.
        likeliest = None
        async with Deadline(plan.request.deadline, CLOSING_GRACE_S).bounding():
            likeliest = await self._ending.likeliest_tool(self._passage, position.written)
        if likeliest is None or not likeliest[0].finishes:
            return False
        transcript.match(bytes(transcript.unread) + likeliest[1])
        return True

    async def _close(self, transcript: Transcript, reason: ClosureReason) -> None:
        plan, ending = self._plan, self._ending
        transcript.cut(reason)
        async with Deadline(plan.request.deadline, CLOSING_GRACE_S).bounding():
            if transcript.naming_first_call and isinstance(transcript.position, InFraming):
                likeliest = await ending.likeliest_tool(self._passage, transcript.position.written)
                transcript.match(bytes(transcript.unread) + (likeliest[1] if likeliest else b""))
                await transcript.write_all_forced()
            if draft := transcript.will_close:
                await ending.choose_values(self._passage, draft)
        transcript.close(plan.pack(plan.dialect.ending + plan.dialect.after_calls))

    def _report_logprob(self, sampled: Sampled) -> None:
        if (wanted := self._plan.request.sampling.top_logprobs) is not None:
            spell = self._kit.forced.spell
            top = tuple((spell(token), logprob) for token, logprob in sampled.top[:wanted])
            self._emit(Logprob(self._choice, spell(sampled.token), sampled.logprob, top))

    def _say(self, text: str, kind: type[Text | Reasoning] = Text) -> None:
        if text:
            self._emit(kind(self._choice, text))

    def _finish(
        self, reason: FinishReason, closure: Closure | None = None, stop_string: str | None = None
    ) -> None:
        cached, passes = self._session.cached_tokens or 0, self._ending.passes
        usage = replace(self._ledger.usage, cached_tokens=cached, scoring_passes=passes)
        self._emit(Finished(self._choice, reason, closure, usage, stop_string))
