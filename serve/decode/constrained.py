"""Decodes calls and formatted answers: appends what is forced, and checks each sampled token."""

import asyncio
from collections.abc import Sequence

from grammar_service.entry import Entry
from serve.decode.budget import TokenBudget
from serve.decode.context import DecodeContext
from serve.decode.document import PartialDocument
from serve.decode.engine import Sampled, SampleRequest
from serve.decode.guidance import Guidance
from serve.decode.overrides.wishes import WishFinder
from serve.decode.plan import Plan
from serve.decode.sampling import carry_penalties, is_penalised, masks_values, tolerates_late_masks
from serve.decode.session import Session
from serve.decode.states import Start
from serve.decode.streamer import ToolCallStreamer
from serve.errors import server_error
from serve.events import ClosureReason
from serve.matching.guide import Guide, Stage
from serve.matching.states import InFraming, at_end
from serve.request import Sampling

_LONGEST_REPLAYED = 8192  # Bytes of one call, which the engine goes through between two steps.


class ConstrainedDecoder:
    """The engine's masks are looser than the cursor. A legal token is one that the exact mask
    would have left the model too, and an illegal one is sampled again under that mask."""

    def __init__(
        self,
        context: DecodeContext,
        plan: Plan,
        guidance: Guidance,
        sampling: Sampling,
        session: Session,
        budget: TokenBudget,
    ) -> None:
        self._context = context
        self._plan = plan
        self._guidance = guidance
        self._sampling = sampling
        self._session = session
        self._budget = budget
        self._wishes = WishFinder(context, session, budget, masks_values(sampling))
        self._ordered: tuple[PartialDocument, asyncio.Future[Entry]] | None = None
        self._forced = 0
        """The tokens that were appended since the last sampled one."""

    async def follow(self, streamer: ToolCallStreamer) -> ClosureReason | None:
        """Until the end of the reply, or a limit."""
        budget = self._budget
        async with budget.deadline.bounding():
            while await self._jump_forward(streamer):
                await self._sample(streamer)
        if budget.deadline.passed:
            await self._jump_forward(streamer)
        return None if streamer.ended else budget.limit_reached

    async def force_the_rest(self, streamer: ToolCallStreamer) -> ClosureReason | None:
        """Past a hard limit, the model is no longer asked about text that is forced."""
        streamer.stop_asking()
        await self._jump_forward(streamer)
        return None if streamer.ended else self._budget.limit_reached

    async def choose_header(self, headers: Sequence[str]) -> str:
        """In a dialect where every part of a reply has one. With no budget left, it is the last."""
        jump, budget = self._context.jump, self._budget
        packed, start = {jump.codec.pack(header): header for header in headers}, len(budget.tokens)
        state = InFraming(tuple((text, at_end) for text in packed))
        streamer = ToolCallStreamer(Start(Stage.THINKING, state), 0, lambda _: None)
        await self.follow(streamer)
        budget.add_forced(jump.take_all(streamer))
        written = b"".join(map(jump.codec.spell, budget.tokens[start:]))
        text = next(text for text in reversed(packed) if text.startswith(written))
        budget.add_forced(jump.codec.encode(text[len(written) :]))
        return packed[text]

    def take(
        self, streamer: ToolCallStreamer, sampled: Sampled, data: bytes, chosen: bool = False
    ) -> bool:
        """Checks a token against the cursor and keeps its legal prefix. True if that is all."""
        if self._ends(streamer, sampled):
            could_go_on = bool(streamer.state.legal())
            streamer.end()
            self._budget.add(sampled, chosen=could_go_on)
            return True
        legal, made_choice = streamer.match(data)
        chosen = chosen or made_choice
        if data and legal == len(data):
            streamer.mark_read(legal)
            self._budget.add(sampled, chosen)
            return True
        self._budget.usage.rejected_tokens += 1
        if chosen:
            self._budget.add_trimmed(sampled, legal)
        return False

    async def _jump_forward(self, streamer: ToolCallStreamer) -> bool:
        """Appends what is forced. True if the model is to go on from there."""
        budget = self._budget
        if self._wishes.hears_noise and streamer.asks:
            streamer.stop_asking()
        await streamer.write_all_forced()
        if streamer.ended:
            return False
        if self._session.steps:  # Or the stream would stall in the queue.
            streamer.stream()
        if streamer.unread:
            at_least = budget.trimmed[1] if budget.trimmed else 0
            self._forced += budget.add_forced(self._context.jump.take(streamer, at_least))
        return not budget.limit_reached

    async def _sample(self, streamer: ToolCallStreamer) -> None:
        budget, spell = self._budget, self._context.jump.codec.spell
        order = self._order(streamer.document)
        sampled = await self._session.next(budget.tokens, streamer.stage)
        if sampled is None:
            sampled = await self._start(streamer, order, exact=False)
        self._forced = 0
        data = spell(sampled.token)
        legal = streamer.admits(data) or self._ends(streamer, sampled)
        budget.usage.rejected_tokens += not legal
        if streamer.asks:
            await self._wishes.check(streamer, sampled, legal)
            if self._wishes.hears_noise and not legal:  # Forced text may take its place.
                return
        if not legal or self._plan.bad_words.forbid(budget.tokens, sampled.token):
            sampled = await self._start(streamer, order, exact=True)
            data = spell(sampled.token)
        if not self.take(streamer, sampled, data) and budget.trimmed is None:
            raise server_error("the model gave no probability to any legal token")

    async def _start(
        self, streamer: ToolCallStreamer, order: asyncio.Future[Entry] | None, exact: bool
    ) -> Sampled:
        """With `exact`, the first token is sampled under the cursor's mask and the automaton."""
        context, budget, session = self._context, self._budget, self._session
        repeatable = not tolerates_late_masks(self._sampling)
        waits, penalised = exact or repeatable, is_penalised(self._sampling)
        in_header = streamer.stage == Stage.THINKING
        # For one token, the cursor's mask is cheaper than a replay on the engine's thread.
        follows = len(streamer.written) <= _LONGEST_REPLAYED and (waits or not penalised)
        automata = {} if repeatable else context.automata.cached(self._plan.targets)
        if waits and follows and order and streamer.document:
            automata = {streamer.document.target.tool: await self._wait_for(order)}
        pinned = () if session.jumps else budget.tokens[len(budget.tokens) - self._forced :]
        guide = Guide(
            self._guidance.grammar if streamer.asks else self._guidance.exact_grammar,
            streamer.stage,
            choices=1 if penalised or (in_header and repeatable) else budget.horizon,
            calls=streamer.calls,
            written=bytes(streamer.written) if follows else None,
            unread=bytes(streamer.unread),
            first_mask=self._mask(streamer) if exact or in_header or not follows else None,
            pinned=tuple(pinned),
            jumps=session.jumps,
            sources=None if penalised else self._guidance.sources,
            waits_for_automata=waits and follows and bool(order),
            one_document=repeatable,
        )
        sampling = carry_penalties(self._sampling, budget.chosen)
        request = SampleRequest(sampling, budget.room, guide, automata)
        return await session.start(budget.tokens, streamer.stage, request, len(pinned))

    def _mask(self, streamer: ToolCallStreamer) -> bytes:
        """A bad word that the schema leaves no way around is written all the same."""
        mask = self._context.jump.mask(streamer)
        if not (banned := self._plan.bad_words.after(self._budget.tokens)):
            return mask
        rest = int.from_bytes(mask) & int.from_bytes(self._context.trie.without(banned))
        return rest.to_bytes(len(mask)) if rest else mask

    def _order(self, document: PartialDocument | None) -> asyncio.Future[Entry] | None:
        """Even if this reply never needs the automaton, the next call to the tool will have it."""
        if document is None or document.target.syntax:
            return None
        if self._ordered is None or self._ordered[0] is not document:
            self._ordered = (document, self._context.automata.order(document.target))
        return self._ordered[1]

    async def _wait_for(self, order: asyncio.Future[Entry]) -> Entry:
        if not order.done():
            await self._session.close()  # Or it would hold a slot, and decode on, while we wait.
            await self._session.prefill(self._budget.tokens)
            await self._context.automata.wait(order)
        return order.result()

    def _ends(self, streamer: ToolCallStreamer, sampled: Sampled) -> bool:
        stops = sampled.token in self._context.tokenizer.vocabulary.stop_ids
        return stops and streamer.state.can_end and not streamer.unread
