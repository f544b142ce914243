"""Takes a transcript forward by stretches: picks each one's mask and guess, and checks it."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import closer
from grammar_service.entry import Entry
from serve.decode.draft import Draft
from serve.decode.engine import Automaton, Guessed, Sampled, Session, Stretch
from serve.decode.guess import Guesser, guess_length
from serve.decode.ledger import Ledger
from serve.decode.positions import InTags
from serve.decode.quoting import Conversation
from serve.decode.sampling import carry_penalties, is_penalised, tolerates_late_masks
from serve.decode.toolkit import Toolkit
from serve.decode.transcript import Transcript
from serve.errors import server_error
from serve.events import ClosureReason
from serve.request import Request, Sampling

_FREE_TEXT_BYTES = 32  # Only a string admits more different bytes than this.
_TOKENS_BETWEEN_GUESSES = 16


class Stepper:
    """Where it is quicker, the model samples with no mask or a loose one. A legal token is one
    that the full mask would have left it too, and an illegal one is sampled again under that."""

    def __init__(
        self, kit: Toolkit, request: Request, sampling: Sampling, session: Session, ledger: Ledger
    ) -> None:
        self._kit = kit
        self._sampling = sampling
        self._session = session
        self._ledger = ledger
        self._guesser = None
        if request.guesses and session.checks_guesses(sampling):
            self._guesser = Guesser(Conversation(request.messages), kit.tokenizer, kit.forced)
        self._trusted = tolerates_late_masks(sampling)
        """Until the model samples an illegal token."""
        self._ordered: tuple[Draft, asyncio.Future[Entry]] | None = None

    async def follow(self, transcript: Transcript) -> ClosureReason | None:
        """Appends what is forced and samples what is not, until the end or a limit."""
        ledger = self._ledger
        await transcript.write_all_forced()
        while not transcript.ended:
            if ledger.usage.sampled_tokens:  # Or the stream would stall in the queue.
                transcript.stream()
            at_least = ledger.trimmed[1] if ledger.trimmed else 0
            forced = ledger.add_forced(self._kit.forced.take(transcript, at_least))
            if ledger.limit_reached:
                return ledger.limit_reached
            async with ledger.deadline.bounding():
                await self.advance(transcript, forced)
            await transcript.write_all_forced()
        return None

    async def advance(self, transcript: Transcript, forced: int) -> None:
        """`forced` counts the tokens that were appended since the last stretch."""
        draft = transcript.draft
        if isinstance(transcript.position, InTags):
            await self._sample(transcript, forced, self._in_tags(transcript, transcript.position))
            return
        if draft is None:
            await self._sample(transcript, forced, self._one_step(transcript))
            return
        order, guess = self._order(draft), self._guess(transcript, draft)
        if guess is not None:
            stretch = Stretch(1, self._sampling, guess=guess)
            await self._sample(transcript, forced, stretch, loose=True)
        elif not draft.cursor.open_ended:
            await self._sample(transcript, forced, self._one_step(transcript))
        elif self._trusted and not order.done():
            await self._sample(transcript, forced, self._run(transcript, draft, None), loose=True)
        else:
            if not order.done():
                await self._wait_for(order)
            await self._sample(transcript, forced, self._run(transcript, draft, order.result()))

    def take(
        self, transcript: Transcript, sampled: Sampled, data: bytes, chosen: bool = False
    ) -> bool:
        """Checks a token against the cursor and keeps its legal prefix. True if that is all."""
        if self._ends(transcript, sampled):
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

    def _order(self, draft: Draft) -> asyncio.Future[Entry]:
        if self._ordered is None or self._ordered[0] is not draft:
            self._ordered = (draft, self._kit.automata.order(draft.target))
        return self._ordered[1]

    async def _wait_for(self, order: asyncio.Future[Entry]) -> None:
        if tolerates_late_masks(self._sampling):  # A restart would change what a seed draws.
            await self._session.close()  # Or it would hold a slot, and decode on, while we wait.
        await self._kit.automata.wait(order, partial(self._session.prefill, self._ledger.tokens))

    def _guess(self, transcript: Transcript, draft: Draft) -> tuple[Guessed, ...] | None:
        ledger = self._ledger
        most = min(guess_length(len(self._kit.decoding)), ledger.room - len(ledger.tokens) - 1)
        if not (self._guesser and self._trusted and most > 1):
            return None
        try:
            return self._guesser.guess(transcript, draft, most, ledger.tokens_left - 1)
        except closer.WorkLimitError:  # The model may never go that way.
            return None

    def _one_step(self, transcript: Transcript, walks: bool = True) -> Stretch:
        markers = self._kit.forced.legal_markers(transcript)
        mask = self._kit.index.mask(bytes(transcript.unread), transcript.position, markers, walks)
        sampling = carry_penalties(self._sampling, self._ledger.chosen)
        return Stretch(1, sampling, first_mask=mask)

    def _in_tags(self, transcript: Transcript, position: InTags) -> Stretch:
        """A tagged string has no escapes to get wrong, so the engine runs on with no automaton."""
        step = self._one_step(transcript)
        if len(position.legal()) <= _FREE_TEXT_BYTES or is_penalised(self._sampling):
            return step
        ends, markers = position.arguments.free_until(), self._kit.forced.alphabet.tokens
        return replace(
            step,
            max_tokens=self._ledger.tokens_left,
            pause_tokens=tuple(token for spare, token in markers.items() if spare in ends),
            pause_bytes=ends,
            held_back=len(transcript.unread),
        )

    def _run(self, transcript: Transcript, draft: Draft, entry: Entry | None) -> Stretch:
        """Lets the engine run to the end of a string or number."""
        held_back = len(transcript.unread)
        written = draft.target.lead.encode() + draft.text
        read = written[: max(0, len(written) - held_back)]
        most = 1 if is_penalised(self._sampling) else self._ledger.tokens_left
        if self._guesser and self._trusted:
            most = min(most, _TOKENS_BETWEEN_GUESSES)
        in_text = len(transcript.position.legal()) > _FREE_TEXT_BYTES
        return replace(
            # A walk through free text runs out of steps, and the automaton does the same job.
            self._one_step(transcript, walks=not (in_text and entry)),
            max_tokens=most,
            automaton=Automaton(entry, transcript.documents, read) if entry else None,
            pause_bytes=b'"' if in_text else b'",[]{}',
            held_back=held_back,
        )

    async def _sample(
        self, transcript: Transcript, forced: int, stretch: Stretch, loose: bool = False
    ) -> None:
        ledger, usage = self._ledger, self._ledger.usage
        before = len(ledger.tokens)
        async with aclosing(self._session.sample(ledger.tokens, forced, stretch)) as tokens:
            async for sampled in tokens:
                guessed = bool(stretch.guess) and len(ledger.tokens) > before
                usage.sampled_tokens += not guessed
                data = self._kit.forced.alphabet.spell(sampled.token)
                if loose and not (transcript.admits(data) or self._ends(transcript, sampled)):
                    self._trusted = False
                    return
                chosen_before = usage.chosen_tokens
                whole = self.take(transcript, sampled, data)
                usage.guessed_tokens += guessed and usage.chosen_tokens > chosen_before
                await transcript.write_all_forced()
                if not whole or transcript.ended:
                    break
                transcript.stream()
        if len(ledger.tokens) == before and ledger.trimmed is None:
            raise server_error("the model gave no probability to any legal token")

    def _ends(self, transcript: Transcript, sampled: Sampled) -> bool:
        stops = sampled.token in self._kit.tokenizer.vocabulary.stop_ids
        return stops and transcript.position.can_end and not transcript.unread
