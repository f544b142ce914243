"""Decodes one choice: its thinking, its prose, and then its calls or its formatted answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import closer
from serve import deadlines, work
from serve.decode.budget import Deadline, TokenBudget
from serve.decode.call_detection import (
    CallsInThought,
    Intent,
    rest_of_opener,
    start_after,
    watch_for_calls,
)
from serve.decode.constrained import ConstrainedDecoder
from serve.decode.context import DecodeContext
from serve.decode.document import PartialDocument
from serve.decode.echo import named_by_id
from serve.decode.engine import Sampled
from serve.decode.overrides.retry import OverriddenError
from serve.decode.plan import Target
from serve.decode.prepare import Prepared
from serve.decode.prose import Prose
from serve.decode.resume import calls_as_written, replay
from serve.decode.sampling import reseed
from serve.decode.scoring.ending import Ending
from serve.decode.scoring.prefix import ScoringPrefix
from serve.decode.scoring.records import Recorder
from serve.decode.session import Session
from serve.decode.states import Start, after_opener, answer_start, call_start
from serve.decode.streamer import ToolCallStreamer
from serve.decode.text import TextSampler
from serve.decode.text_answer import TextAnswer
from serve.decode.thinking import Thinker
from serve.events import (
    Closure,
    ClosureReason,
    Event,
    Finished,
    FinishReason,
    Logprob,
    Reasoning,
    Text,
    Token,
    Usage,
)
from serve.matching.states import InFraming
from serve.request import Sent
from serve.schemas import blame

_LOGPROB_STEPS = 40  # With what the ingress takes to write it.


class ChoiceDecoder:
    def __init__(
        self,
        context: DecodeContext,
        prepared: Prepared,
        session: Session,
        choice: int,
        emit: Callable[[Event], None],
        recorder: Recorder | None,
    ) -> None:
        plan, guidance, room = prepared.plan, prepared.guidance, prepared.room
        request = plan.request
        self._answer_prompt = prepared.answer_prompt
        self._context = context
        self._plan = plan
        self._session = session
        self._choice = choice
        self._recorder = recorder
        self._ending = Ending(plan, context.trie, session, room)
        self._prefix = ScoringPrefix(
            context.tokenizer, context.jump, plan.dialect, first_index=plan.first_index
        )
        """The reply ahead of the call or the formatted answer in progress."""
        self._emit = (lambda event: recorder.take(event, self._prefix)) if recorder else emit
        sampling = reseed(request.sampling, f"choice {choice}") if choice else request.sampling
        budget = self._budget = TokenBudget(
            request.max_tokens,
            plan.allowance * plan.may_finish,
            room,
            self._report,
            request.deadline,
        )
        self._past_sent = False
        self._to_decide = plan.allowance if plan.finishes else 0
        """Tokens beyond the budget in which the model may show which document it means to write."""
        self._decoder = ConstrainedDecoder(context, plan, guidance, sampling, session, budget)
        self._sampler = TextSampler(context, plan, guidance, sampling, session, budget)
        self._thinker: Thinker | None = None
        if plan.thinking:
            say = partial(self._say, kind=Reasoning)
            self._thinker = Thinker(context, plan, plan.thinking, self._sampler, budget, say)

    async def run(self, sent: Sent, spent: Usage | None) -> None:
        """`spent` is the usage of earlier attempts."""
        if self._plan.request.max_tokens == 0:  # The client only wants its prompt read.
            await self._session.prefill([])
            self._finish("length", Closure("max_tokens"))
            return
        resumes = bool(sent.text or sent.calls)
        self._budget.resumed = sent != Sent()
        if self._thinker and (resumes or not sent.rejections):
            self._thinker.recall(sent.reasoning)
        elif self._thinker:
            self._thinker.follow(sent.reasoning)
        streamer = await self._take_up(sent) if resumes else None
        self._past_sent = True
        if spent:
            self._budget.go_on_from(spent, at_least=self._plan.finishes)
        try:
            if streamer:
                await self._constrained(streamer)
            elif resumes:
                sent_tokens = self._context.tokenizer.encode_text(sent.text)
                await self._text(len(self._budget.tokens) - len(sent_tokens))
            elif self._plan.dialect.before_answer:
                await self._reply_in_parts()
            else:
                await self._reply()
        except OverriddenError as error:
            error.spent = self._usage()
            raise

    async def _reply(self) -> None:
        plan = self._plan
        if self._thinker and self._thinker.stage == "before":
            await self._thinker.see_if_it_opens()
        thought = await self._think()
        if self._thinker and self._thinker.last_calls:
            await self._constrained(await self._take_calls(self._thinker.last_calls))
        elif plan.must_call:
            if not thought:
                self._budget.add_forced(
                    self._context.jump.codec.encode(plan.space_before_call.encode())
                )
                self._prefix = self._prefix.after_thought(self._budget.tokens)
            await self._constrained(self._begin(call_start(plan)))
        elif plan.has_format and plan.tools:
            with self._budget.allowing(self._to_decide):
                streamer = await self._call_if_meant()
            await (self._constrained(streamer) if streamer else self._answer())
        else:
            await self._answer(after_thought=thought)

    async def _reply_in_parts(self) -> None:
        plan, dialect, thinker = self._plan, self._plan.dialect, self._thinker
        last = [dialect.opener] * bool(plan.tools) + [dialect.before_answer] * (not plan.must_call)
        thoughts = [plan.thinking.opener] if plan.thinking and plan.stage == "before" else []
        await self._think()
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
            await self._constrained(self._begin(after_opener(plan)))
        else:
            self._prefix = self._prefix.through(self._budget.tokens)
            await self._answer()

    async def _take_up(self, sent: Sent) -> ToolCallStreamer | None:
        """Goes through what was sent. Returns the streamer of a document, if it ends in one."""
        plan, budget, codec = self._plan, self._budget, self._context.jump.codec
        if self._thinker and self._thinker.stage == "inside":
            self._thinker.end()
        if sent.text:
            budget.add_forced(codec.encode(plan.pack(plan.dialect.before_answer)))
        if plan.answer is None:
            for token in self._context.tokenizer.encode_text(sent.text):
                budget.add(Sampled(token), chosen=True)
        self._prefix = self._prefix.after_thought(budget.tokens)
        if sent.calls:
            start = call_start(plan)
            text = calls_as_written(plan, self._prefix, sent.calls)
            last = plan.tool_named(sent.calls[-1][0])
        elif plan.answer:
            start, text, last = self._answer_start(plan.answer), sent.text.encode(), plan.answer
        else:
            return None
        streamer = self._begin(start)
        with budget.allowing(plan.allowance if last.finishes else 0):
            await replay(text, streamer, self._context.jump, self._decoder, budget)
        streamer.commit(sent.calls)
        return streamer

    async def _think(self) -> bool:
        if not (self._thinker and self._thinker.stage == "inside"):
            return False
        await self._thinker.think()
        self._prefix = self._prefix.after_thought(self._budget.tokens)
        return True

    async def _header(self, headers: list[str]) -> str:
        with self._budget.allowing(self._to_decide if self._plan.needs_document else 0):
            return await self._decoder.choose_header(headers)

    async def _answer(self, after_thought: bool = False) -> None:
        if self._plan.answer:
            await self._constrained(self._begin(self._answer_start(self._plan.answer)))
        else:
            await self._text(len(self._budget.tokens), skips_space=after_thought)

    async def _text(self, start: int, skips_space: bool = False) -> None:
        """`start` is the index of its first token, which may have been sent already."""
        plan, grammar = self._plan, self._plan.request.answer_grammar
        prose = Prose(None) if grammar else watch_for_calls(plan)
        text = TextAnswer(self._context, plan, self._sampler, self._budget, prose, self._say)
        if grammar:
            self._finish(*await text.write_under(grammar, start))
            return
        prose.skips_space = skips_space
        if skips_space and self._thinker:
            self._say(prose.feed(self._thinker.overrun))
        await text.write_freely()
        if text.last and prose.after_opener is not None:
            await self._constrained(self._open_call(prose, [text.last]))
        elif not text.has_ended and (streamer := await self._open_cut_call(prose)):
            await self._constrained(streamer)
        else:
            self._finish(*text.end())

    async def _open_cut_call(self, prose: Prose) -> ToolCallStreamer | None:
        """An opener may take several tokens, and the budget may have ended among them."""
        with self._budget.allowing(self._to_decide):
            most = self._budget.tokens_left
            if (
                rest := await rest_of_opener(prose, self._context.jump, self._sampler, most)
            ) is None:
                return None
            opened, text, tokens = rest
            self._say(text)
            return self._open_call(opened, tokens)

    async def _call_if_meant(self) -> ToolCallStreamer | None:
        intent = Intent(self._plan, self._context.jump, self._sampler)
        await intent.find(self._budget.tokens_left)
        if intent.prose.after_opener is not None:
            return self._open_call(intent.prose, intent.tokens)
        # They were written before the format was shown. The decision costs one.
        if intent.tokens and self._plan.answer:
            self._budget.add_trimmed(intent.tokens[0], 0)
        return None

    def _answer_start(self, answer: Target) -> Start:
        self._session.use(self._answer_prompt)
        return answer_start(answer)

    def _open_call(self, prose: Prose, tokens: list[Sampled]) -> ToolCallStreamer:
        """`tokens` are yet to be counted, and the opener ended in the last of them."""
        *before, last = tokens
        for sampled in before:
            self._budget.add(sampled, chosen=True)
        rest = len(prose.after_opener or b"")
        text = self._context.jump.spell(last.token)
        self._prefix = self._prefix.before_opener(
            self._budget.tokens, text[: len(text) - rest], prose.ending
        )
        data = self._context.jump.codec.spell(last.token)
        streamer = self._begin(start_after(self._plan, prose), data[: len(data) - rest])
        self._decoder.take(streamer, last, data, chosen=True)
        return streamer

    async def _take_calls(self, calls: CallsInThought) -> ToolCallStreamer:
        """They are written already, and the turn has ended behind them."""
        streamer = self._open_call(calls.prose, calls.held[: calls.opener_tokens])
        for sampled in calls.held[calls.opener_tokens :]:
            await streamer.write_all_forced()
            data = self._context.jump.codec.spell(sampled.token)
            data = data if streamer.admits(data) else data.rstrip()
            if not (streamer.admits(data) and self._decoder.take(streamer, sampled, data)):
                break  # It has made as many calls as it may.
        await streamer.write_all_forced()
        if streamer.state.can_end:
            streamer.end()
        return streamer

    def _begin(self, start: Start, already_written: bytes = b"") -> ToolCallStreamer:
        return ToolCallStreamer(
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
            self._recorder.preview(event, self._prefix)

    def _pass_call(self, call: PartialDocument) -> None:
        self._prefix = self._prefix.after_call(call.target, bytes(call.text))

    async def _constrained(self, streamer: ToolCallStreamer) -> None:
        try:
            reason = await self._decoder.follow(streamer)
            if reason == "max_tokens" and await self._may_finish(streamer):
                streamer.may_open_calls = False
                with self._budget.allowing(self._plan.allowance):
                    reason = await self._decoder.follow(streamer)
            if reason and (document := streamer.document) and not document.target.withheld_if_cut:
                reason = await self._decoder.force_the_rest(streamer)
            if reason:
                await self._close(streamer, reason)
        except closer.WorkLimitError as error:
            if streamer.document is None:
                raise
            raise blame(streamer.document.target.tool, str(error), "invalid_schema") from None
        self._budget.add_forced(self._context.jump.take_all(streamer))
        repairs, withheld = tuple(streamer.repairs), tuple(streamer.withheld)
        closure = Closure(reason or "max_tokens", repairs, self._budget.overrun, withheld)
        if reason or streamer.wanted_more:
            self._finish("length", closure)
        else:
            ending: FinishReason = "tool_calls" if streamer.calls else "stop"
            self._finish(ending, closure if closure.overrun_tokens else None)

    async def _may_finish(self, streamer: ToolCallStreamer) -> bool:
        """Whether the allowance applies to what the budget ended in."""
        plan, state, document = self._plan, streamer.state, streamer.document
        if document and document.target.finishes and document.needs_over(plan.allowance):
            return False
        targets = streamer.open_targets(plan.tools, plan.after_name(streamer.calls))
        finishing = sum(target.finishes for target in targets)
        if finishing in (0, len(targets)):
            return finishing > 0
        if not (streamer.naming_first_call and isinstance(state, InFraming)):
            return False
        # For some of these tools the budget is a hard limit, so the name is weighed, not sampled.
        likeliest = None
        async with Deadline(plan.request.deadline, deadlines.CLOSING_S).bounding():
            likeliest = await self._ending.likeliest_tool(self._prefix, state.written)
        if likeliest is None or not likeliest[0].finishes:
            return False
        streamer.match(bytes(streamer.unread) + likeliest[1])
        return True

    async def _close(self, streamer: ToolCallStreamer, reason: ClosureReason) -> None:
        plan, ending = self._plan, self._ending
        streamer.cut(reason)
        async with Deadline(plan.request.deadline, deadlines.CLOSING_S).bounding():
            if streamer.naming_first_call and isinstance(streamer.state, InFraming):
                likeliest = await ending.likeliest_tool(self._prefix, streamer.state.written)
                streamer.match(bytes(streamer.unread) + (likeliest[1] if likeliest else b""))
                await streamer.write_all_forced()
            if document := streamer.will_close:
                await ending.choose_values(self._prefix, document)
        streamer.close(plan.pack(plan.dialect.ending + plan.dialect.after_calls))

    def _report(self, sampled: Sampled) -> None:
        request, spell = self._plan.request, self._context.jump.spell
        thinks = self._thinker is not None and self._thinker.stage == "inside"
        if not self._past_sent or (thinks and not request.extras.reasoning):
            return
        if request.extras.token_ids or request.extras.token_counts:
            self._emit(Token(self._choice, sampled.token))
        if (wanted := request.sampling.top_logprobs) is not None:
            work.charge(_LOGPROB_STEPS)
            name = named_by_id if request.extras.logprobs_by_id else spell
            top = tuple((name(token), logprob) for token, logprob in sampled.top[:wanted])
            self._emit(Logprob(self._choice, name(sampled.token), sampled.logprob, top))

    def _say(self, text: str, kind: type[Text | Reasoning] = Text) -> None:
        if text:
            self._emit(kind(self._choice, text))

    def _finish(
        self,
        reason: FinishReason,
        closure: Closure | None = None,
        stop_string: str | None = None,
        stop_token: int | None = None,
    ) -> None:
        self._emit(Finished(self._choice, reason, closure, self._usage(), stop_string, stop_token))

    def _usage(self) -> Usage:
        usage, session = self._budget.usage, self._session
        return replace(
            usage,
            sampled_tokens=usage.sampled_tokens + session.all_steps,
            # It is of the request's own prompt, which only the first attempt has.
            cached_tokens=usage.cached_tokens
            if usage.sampled_tokens
            else session.cached_tokens or 0,
            scoring_passes=usage.scoring_passes + self._ending.passes,
        )
