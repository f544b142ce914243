"""Samples with no mask: for thinking, for prose, and to see what the model means to do."""

from collections import deque
from collections.abc import Callable, Collection

from serve.decode.budget import TokenBudget
from serve.decode.context import DecodeContext
from serve.decode.engine import Sampled, SampleRequest
from serve.decode.guidance import Guidance
from serve.decode.plan import Plan
from serve.decode.sampling import tolerates_late_masks
from serve.decode.session import Session
from serve.matching.guide import Guide, Stage
from serve.request import Sampling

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
        self.put_back: deque[Sampled] = deque()
        """Sampled already, and next in line."""

    def ends_reply(self, sampled: Sampled) -> bool:
        return sampled.token in self._context.tokenizer.vocabulary.stop_ids

    async def thinking(self, take: Taker, most: int) -> None:
        await self._sample(Stage.THINKING, take, most, banned=())

    async def prose(self, take: Taker, most: int, may_open: str = "") -> None:
        """Text in which no marker can leak."""
        plan, dialect = self._plan, self._plan.dialect
        opener = dialect.opener if plan.tools and not dialect.before_answer else ""
        banned = {
            token
            for text, token in self._context.jump.codec.markers.items()
            if text not in opener and text not in may_open
        }
        guards = plan.request.tools or dialect.before_answer
        await self._sample(Stage.TEXT, take, most, banned if guards else ())

    async def _sample(self, stage: Stage, take: Taker, most: int, banned: Collection[int]) -> None:
        budget, reply = self._budget, list(self._budget.tokens)
        async with budget.deadline.bounding():
            for _ in range(most):
                if self.put_back:
                    sampled = self.put_back.popleft()
                elif budget.deadline.passed:
                    return
                else:
                    sampled = await self._session.next(reply, stage) or await self._start(
                        reply, stage
                    )
                if sampled.token in banned:
                    self.put_back.clear()
                    sampled = await self._start(reply, stage, self._context.trie.without(banned))
                reply.append(sampled.token)
                if take(sampled):
                    return

    async def _start(self, reply: list[int], stage: Stage, mask: bytes | None = None) -> Sampled:
        guidance, horizon = self._guidance, self._budget.horizon
        if mask is None and not guidance.opens_documents:
            return await self._session.start(reply, stage, SampleRequest(self._sampling, horizon))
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
        request = SampleRequest(self._sampling, self._budget.room, guide, automata)
        return await self._session.start(reply, stage, request)
