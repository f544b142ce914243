"""Decodes one choice: append what is forced, sample what is not, close what is cut."""

from collections import Counter
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from grammar_service.entry import Entry
from serve.decode.engine import Automaton, Sampled, Session, Stretch
from serve.decode.forced import ForcedTokens
from serve.decode.masks import TokenIndex
from serve.decode.plan import Plan
from serve.decode.positions import InDocument, Position, answer_start, call_start
from serve.decode.prose import Prose
from serve.decode.sampling import ban, carry_penalties, is_penalised, reseed
from serve.decode.supply import AutomatonSupply
from serve.decode.transcript import Transcript
from serve.errors import server_error
from serve.events import Closure, ClosureReason, Event, Finished, Logprob, Text, Usage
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
        """`room` is the number of tokens that the context window has left after the prompt."""
        self._kit = toolkit
        self._plan = plan
        self._session = session
        self._room = room
        self._choice = choice
        self._emit = emit
        sampling = plan.request.sampling
        self._sampling = reseed(sampling, f"choice {choice}") if choice else sampling
        self._budget = plan.request.max_tokens
        self._usage = Usage()
        self._reply: list[int] = []
        self._chosen: Counter[int] = Counter()
        self._trimmed: tuple[Sampled, int] | None = None
        """A chosen token of which only some bytes were legal, and how many."""
        self._scoring = False
        self._automaton: tuple[int, Entry] | None = None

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
                self._usage.sampled_tokens += 1
                data = self._kit.tokenizer.spell(sampled.token)
                self._say(prose.feed(data))
                if prose.after_opener is not None:
                    break
                self._record(sampled, chosen=True)
                ended = prose.stopped or sampled.token in self._kit.tokenizer.vocabulary.stop_ids
                if ended:
                    break
        if prose.after_opener is None:
            self._say(prose.flush(cut=not ended))
            self._finish(None if ended else Closure(self._limit_reached() or "context"), calls=0)
            return
        through_opener = data[: len(data) - len(prose.after_opener)]
        transcript = self._begin(call_start(plan, ""), through_opener)
        self._take(transcript, sampled, data, chosen=True)
        await self._constrained(transcript)

    async def _call_or_answer(self, answer: Position) -> None:
        """The first token is unmasked, so the format does not tilt the model's decision."""
        stretch = replace(self._free_stretch(), max_tokens=1)
        (sampled,) = [token async for token in self._session.sample([], 0, stretch)]
        self._usage.sampled_tokens += 1
        data = self._kit.tokenizer.spell(sampled.token)
        opener = self._plan.dialect.opener
        calls = data and opener.encode().startswith(data[: len(opener)])
        transcript = self._begin(call_start(self._plan, opener) if calls else answer)
        self._take(transcript, sampled, data, chosen=True)
        await self._constrained(transcript)

    def _free_stretch(self) -> Stretch:
        plan = self._plan
        markers = dict(self._kit.forced.markers) if plan.request.tools else {}
        opener = markers.pop(plan.dialect.opener.encode(), None) if plan.tools else None
        return Stretch(
            self._tokens_left(),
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
            if reason := self._limit_reached():
                closure = await self._close(transcript, reason, forced)
                break
            await self._sample(transcript, forced, await self._next_stretch(transcript))
        self._record_forced(self._kit.forced.take_all(transcript))
        self._finish(closure, transcript.calls)

    async def _close(self, transcript: Transcript, reason: ClosureReason, forced: int) -> Closure:
        transcript.cut(reason)
        self._scoring = True
        while (
            transcript.naming_first_call
            and self._usage.scoring_passes < MAX_SCORING_PASSES
            and len(self._reply) < self._room
        ):
            self._usage.scoring_passes += 1
            greedy = replace(self._sampling, temperature=0.0)
            await self._sample(transcript, forced, self._one_token(transcript, greedy))
            forced = self._append_forced(transcript)
        transcript.close(self._plan.dialect.after_arguments + self._plan.dialect.closer)
        return Closure(reason, tuple(transcript.repairs))

    def _one_token(self, transcript: Transcript, sampling: Sampling) -> Stretch:
        mask = self._kit.index.mask(bytes(transcript.unread), transcript.position)
        return Stretch(1, carry_penalties(sampling, self._chosen), first_mask=mask)

    async def _next_stretch(self, transcript: Transcript) -> Stretch:
        """One token where the model picks from a list. In a string or number, a run to its end."""
        stretch = self._one_token(transcript, self._sampling)
        position, draft = transcript.position, transcript.draft
        if not (draft and isinstance(position, InDocument) and position.cursor.open_ended):
            return stretch
        written = draft.target.lead.encode() + draft.text
        held_back = len(transcript.unread)
        if self._automaton is None or self._automaton[0] != transcript.documents:
            prefill = partial(self._session.prefill, self._reply)
            entry = await self._kit.automata.wait_for(draft.target, meanwhile=prefill)
            self._automaton = (transcript.documents, entry)
        document, entry = self._automaton
        return replace(
            stretch,
            max_tokens=1 if is_penalised(self._sampling) else self._tokens_left(),
            automaton=Automaton(entry, document, written[: len(written) - held_back]),
            pause_bytes=b'"' if len(position.legal()) > _FREE_TEXT_BYTES else b'",[]{}',
            held_back=held_back,
        )

    async def _sample(self, transcript: Transcript, forced: int, stretch: Stretch) -> None:
        before = len(self._reply)
        async with aclosing(self._session.sample(self._reply, forced, stretch)) as tokens:
            async for sampled in tokens:
                self._usage.sampled_tokens += 1
                data = self._kit.tokenizer.vocabulary.tokens[sampled.token]
                if not self._take(transcript, sampled, data) or transcript.ended:
                    break
                transcript.stream()
        if len(self._reply) == before and self._trimmed is None:
            raise server_error("the model gave no probability to any legal token")

    def _take(
        self, transcript: Transcript, sampled: Sampled, data: bytes, chosen: bool = False
    ) -> bool:
        """Checks a token against the cursor and keeps its legal prefix. True if that is all."""
        ends = sampled.token in self._kit.tokenizer.vocabulary.stop_ids
        if ends and transcript.position.can_end and not transcript.unread:
            transcript.end()
            self._record(sampled, chosen=True)
            return True
        legal, made_choice = transcript.match(data)
        chosen = chosen or made_choice
        if data and legal == len(data):
            transcript.mark_read(legal)
            self._record(sampled, chosen)
            return True
        self._usage.rejected_tokens += 1
        if chosen:
            self._trimmed = (sampled, legal)
            self._count(chosen=True)
        return False

    def _append_forced(self, transcript: Transcript) -> int:
        """Moves forced text into the reply's tokens, and returns how many that made."""
        at_least = self._trimmed[1] if self._trimmed else 0
        return self._record_forced(self._kit.forced.take(transcript, at_least))

    def _record_forced(self, tokens: list[int]) -> int:
        trimmed, self._trimmed = self._trimmed, None
        if trimmed and tokens:
            # The first token holds the legal prefix of one that is already counted as chosen.
            self._log(replace(trimmed[0], token=tokens.pop(0)))
        for token in tokens:
            self._record(Sampled(token, top=((token, 0.0),)), chosen=False)
        return len(tokens)

    def _record(self, sampled: Sampled, chosen: bool) -> None:
        self._count(chosen)
        if chosen:
            self._chosen[sampled.token] += 1
        self._log(sampled)

    def _count(self, chosen: bool) -> None:
        if chosen and not self._scoring:
            self._usage.chosen_tokens += 1
        else:
            self._usage.forced_tokens += 1

    def _log(self, sampled: Sampled) -> None:
        self._reply.append(sampled.token)
        if (wanted := self._sampling.top_logprobs) is not None:
            spell = self._kit.tokenizer.spell
            top = tuple((spell(token), logprob) for token, logprob in sampled.top[:wanted])
            self._emit(Logprob(self._choice, spell(sampled.token), sampled.logprob, top))

    def _tokens_left(self) -> int:
        room = self._room - len(self._reply)
        return room if self._budget is None else min(room, self._budget - self._usage.chosen_tokens)

    def _limit_reached(self) -> ClosureReason | None:
        if self._usage.chosen_tokens == self._budget:
            return "max_tokens"
        return "context" if len(self._reply) >= self._room else None

    def _say(self, text: str) -> None:
        if text:
            self._emit(Text(self._choice, text))

    def _finish(self, closure: Closure | None, calls: int) -> None:
        self._usage.cached_tokens = self._session.cached_tokens or 0
        if closure:
            self._emit(Finished(self._choice, "length", closure, self._usage))
        else:
            self._emit(Finished(self._choice, "tool_calls" if calls else "stop", None, self._usage))
