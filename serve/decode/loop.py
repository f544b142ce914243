"""Decodes one choice: append what is forced, sample what is not, close what is cut."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from grammar_service.entry import Entry
from serve.decode.draft import Draft
from serve.decode.engine import Automaton, Sampled, Session, Stretch
from serve.decode.forced import ForcedTokens
from serve.decode.ledger import Ledger
from serve.decode.masks import TokenIndex
from serve.decode.plan import Plan
from serve.decode.positions import InDocument, Position, answer_start, call_start
from serve.decode.prose import Prose
from serve.decode.sampling import ban, carry_penalties, is_penalised, reseed, tolerates_late_masks
from serve.decode.supply import AutomatonSupply
from serve.decode.transcript import Transcript
from serve.errors import server_error
from serve.events import Closure, ClosureReason, Event, Finished, Logprob, Text
from serve.model.tokenizer import Tokenizer
from serve.request import Sampling

MAX_SCORING_PASSES = 8
_FREE_TEXT_BYTES = 32  # Only a string admits more different bytes than this.


@dataclass(frozen=True)
class Toolkit:
    """What all the choices of one replica share."""

    tokenizer: Tokenizer
    index: TokenIndex
    forced: ForcedTokens
    automata: AutomatonSupply


class ChoiceDecoder:
    def __init__(
        self,
        toolkit: Toolkit,
        plan: Plan,
        session: Session,
        room: int,
        choice: int,
        emit: Callable[[Event], None],
    ) -> None:
        self._kit = toolkit
        self._plan = plan
        self._session = session
        self._choice = choice
        self._emit = emit
        sampling = plan.request.sampling
        self._sampling = reseed(sampling, f"choice {choice}") if choice else sampling
        self._ledger = Ledger(plan.request.max_tokens, room, self._report_logprob)
        self._ordered: tuple[Draft, asyncio.Future[Entry]] | None = None

    async def run(self) -> None:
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
        transcript = self._begin(call_start(plan, ""), through_opener)
        self._take(transcript, sampled, data, chosen=True)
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
        self._take(transcript, sampled, data, chosen=True)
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
        return Transcript(start, self._choice, self._emit, already_written)

    async def _constrained(self, transcript: Transcript) -> None:
        closure = None
        while not transcript.ended:
            transcript.stream()
            forced = self._append_forced(transcript)
            if reason := self._ledger.limit_reached:
                closure = await self._close(transcript, reason, forced)
                break
            position, draft = transcript.position, transcript.draft
            if draft and isinstance(position, InDocument) and position.cursor.open_ended:
                await self._sample_value(transcript, draft, forced)
            else:
                await self._sample(transcript, forced, self._one_token(transcript, self._sampling))
        self._ledger.add_forced(self._kit.forced.take_all(transcript))
        self._finish(closure, transcript.calls)

    async def _close(self, transcript: Transcript, reason: ClosureReason, forced: int) -> Closure:
        ledger = self._ledger
        transcript.cut(reason)
        ledger.closing = True
        while (
            transcript.naming_first_call
            and ledger.usage.scoring_passes < MAX_SCORING_PASSES
            and ledger.has_room
        ):
            ledger.usage.scoring_passes += 1
            greedy = replace(self._sampling, temperature=0.0)
            await self._sample(transcript, forced, self._one_token(transcript, greedy))
            forced = self._append_forced(transcript)
        transcript.close(self._plan.dialect.after_arguments + self._plan.dialect.closer)
        return Closure(reason, tuple(transcript.repairs))

    async def _sample_value(self, transcript: Transcript, draft: Draft, forced: int) -> None:
        """Lets the engine run to the end of a string or number.

        If the automaton is not here yet, the model goes ahead without it. A legal token is one
        that the mask would have left it too, so only an illegal one makes it wait."""
        if self._ordered is None or self._ordered[0] is not draft:
            self._ordered = (draft, self._kit.automata.order(draft.target))
        order = self._ordered[1]
        if not order.done() and tolerates_late_masks(self._sampling):
            run = self._run(transcript, draft, None)
            if await self._sample(transcript, forced, run, trims=False):
                return
            if transcript.draft is not draft:
                return
            await self._session.close()  # Or it would hold a slot, and decode on, while we wait.
            forced = 0
        if not order.done():
            await self._kit.automata.wait(
                order, partial(self._session.prefill, self._ledger.tokens)
            )
        await self._sample(transcript, forced, self._run(transcript, draft, order.result()))

    def _one_token(self, transcript: Transcript, sampling: Sampling) -> Stretch:
        markers = self._kit.forced.legal_markers(transcript)
        mask = self._kit.index.mask(bytes(transcript.unread), transcript.position, markers)
        return Stretch(1, carry_penalties(sampling, self._ledger.chosen), first_mask=mask)

    def _run(self, transcript: Transcript, draft: Draft, entry: Entry | None) -> Stretch:
        held_back = len(transcript.unread)
        written = draft.target.lead.encode() + draft.text
        read = written[: len(written) - held_back]
        return replace(
            self._one_token(transcript, self._sampling),
            max_tokens=1 if is_penalised(self._sampling) else self._ledger.tokens_left,
            automaton=Automaton(entry, transcript.documents, read) if entry else None,
            pause_bytes=b'"' if len(transcript.position.legal()) > _FREE_TEXT_BYTES else b'",[]{}',
            held_back=held_back,
        )

    async def _sample(
        self, transcript: Transcript, forced: int, stretch: Stretch, trims: bool = True
    ) -> bool:
        """False if it met an illegal token that it was told not to trim."""
        ledger = self._ledger
        before = len(ledger.tokens)
        async with aclosing(self._session.sample(ledger.tokens, forced, stretch)) as tokens:
            async for sampled in tokens:
                ledger.usage.sampled_tokens += 1
                data = self._kit.tokenizer.vocabulary.tokens[sampled.token]
                if not data and transcript.draft is None:
                    data = self._kit.forced.spell(sampled.token)
                if not (trims or transcript.admits(data)):
                    return False
                if not self._take(transcript, sampled, data) or transcript.ended:
                    break
                transcript.stream()
        if len(ledger.tokens) == before and ledger.trimmed is None:
            raise server_error("the model gave no probability to any legal token")
        return True

    def _take(
        self, transcript: Transcript, sampled: Sampled, data: bytes, chosen: bool = False
    ) -> bool:
        """Checks a token against the cursor and keeps its legal prefix. True if that is all."""
        if self._ends_reply(sampled) and transcript.position.can_end and not transcript.unread:
            transcript.end()
            self._ledger.add(sampled, chosen=True)
            return True
        legal, made_choice = transcript.match(data)
        chosen = chosen or made_choice
        if data and legal == len(data):
            transcript.mark_read(legal)
            self._ledger.add(sampled, chosen)
            return True
        self._ledger.usage.rejected_tokens += 1
        if chosen:
            self._ledger.add_trimmed(sampled, legal)
        return False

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
