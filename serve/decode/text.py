"""Samples with no cursor: for thinking, for prose, and to see what the model means to do."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace

from grammar_service.entry import Entry
from serve.decode.budget import TokenBudget
from serve.decode.context import DecodeContext
from serve.decode.engine import Sampled, SampleRequest
from serve.decode.guidance import Guidance
from serve.decode.plan import Plan
from serve.decode.sampling import tolerates_late_masks
from serve.decode.session import Session
from serve.errors import ApiError, DroppedError
from serve.matching.guide import Guide, Stage
from serve.request import Sampling

_Under = tuple[Entry, int] | None
Taker = Callable[[Sampled], bool]
"""Given each token. True stops the sampling."""


class TextSampler:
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
        options = self._options = plan.request.text_options
        own = {*context.tokenizer.vocabulary.stop_ids}
        if plan.answer_tags[1] is not None:
            own.add(plan.answer_tags[1])
        self._endings = {*(() if options.ignore_eos else own), *options.stop_tokens}
        self.put_back: deque[Sampled] = deque()
        """Sampled already, and next in line."""

    def ends_reply(self, sampled: Sampled) -> bool:
        return sampled.token in self._endings

    def is_clients_stop(self, sampled: Sampled) -> bool:
        own = self._context.tokenizer.vocabulary.stop_ids
        return self.ends_reply(sampled) and sampled.token not in own

    async def thinking(self, take: Taker, most: int) -> None:
        await self._sample(Stage.THINKING, take, most, markers=())

    async def prose(self, take: Taker, most: int, may_open: str = "") -> None:
        """Text in which no marker can leak."""
        plan, dialect = self._plan, self._plan.dialect
        opener = dialect.opener if plan.tools and not dialect.before_answer else ""
        may_open += plan.after_answer
        guards = plan.request.tools or dialect.before_answer
        of_thinking = plan.thinking.opener + plan.thinking.closer if plan.thinking else ""
        banned = {
            token
            for text, token in self._context.jump.codec.markers.items()
            if (guards or text in of_thinking) and text not in opener and text not in may_open
            if token not in self._endings
        }
        await self._sample(Stage.TEXT, take, most, banned)

    async def under_grammar(self, take: Taker, most: int, automaton: Entry, start: int) -> None:
        """The grammar's text begins at token `start` of the reply."""
        self.put_back.clear()
        try:
            await self._sample(Stage.GRAMMAR, take, most, (), (automaton, start))
        except DroppedError:
            message = "no text can follow the answer so far; the grammar has a dead end"
            raise ApiError(message, "structured_outputs", "grammar_dead_end", 422) from None

    async def _sample(
        self, stage: Stage, take: Taker, most: int, markers: Collection[int], grammar: _Under = None
    ) -> None:
        budget, reply, words = self._budget, list(self._budget.tokens), self._plan.bad_words
        async with budget.deadline.bounding():
            for _ in range(most):
                if self.put_back:
                    sampled = self.put_back.popleft()
                elif budget.deadline.passed:
                    return
                else:
                    sampled = await self._session.next(reply, stage) or await self._start(
                        reply, stage, grammar
                    )
                token = sampled.token
                early = self._endings if len(reply) < self._options.min_tokens else ()
                if token in markers or token in early or words.forbid(reply, token):
                    self.put_back.clear()
                    mask = self._context.trie.without((*markers, *early, *words.after(reply)))
                    sampled = await self._start(reply, stage, grammar, mask)
                reply.append(sampled.token)
                if take(sampled):
                    return

    async def _start(
        self, reply: list[int], stage: Stage, grammar: _Under, mask: bytes | None = None
    ) -> Sampled:
        guidance, horizon, options = self._guidance, self._budget.horizon, self._options
        # In a document or under a grammar, a ban on ending could leave no token, or a wrong one.
        masked = guidance.opens_documents or stage == Stage.GRAMMAR
        least = 0 if masked else max(0, options.min_tokens - len(reply))
        request = SampleRequest(
            self._sampling, horizon, text_options=replace(options, min_tokens=least)
        )
        if grammar:
            automaton, start = grammar
            written = b"".join(map(self._context.tokenizer.spell, reply[start:]))
            guide = Guide(
                b"", stage, horizon, written=written, first_mask=mask, waits_for_automata=True
            )
            request = replace(request, guide=guide, automata={None: automaton})
        elif mask or masked:
            repeatable = not tolerates_late_masks(self._sampling)
            guide = Guide(
                guidance.grammar,
                stage,
                horizon,
                first_mask=mask,
                jumps=self._session.jumps,
                sources=guidance.sources,
                one_document=repeatable,
            )
            automata = {} if repeatable else self._context.automata.cached(self._plan.targets)
            request = replace(request, max_tokens=self._budget.room, guide=guide, automata=automata)
        return await self._session.start(reply, stage, request)
