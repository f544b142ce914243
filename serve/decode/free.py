"""Samples with no mask: for thinking, for prose, and to see what the model means to do."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import aclosing

from serve.decode.engine import Sampled, Session, Stretch
from serve.decode.ledger import Ledger
from serve.decode.plan import Plan
from serve.decode.sampling import ban
from serve.decode.toolkit import Toolkit
from serve.request import Sampling

Taker = Callable[[Sampled], bool]
"""Given each token. True stops the sampling."""


class FreeSampler:
    def __init__(
        self, kit: Toolkit, plan: Plan, sampling: Sampling, session: Session, ledger: Ledger
    ) -> None:
        self._kit = kit
        self._plan = plan
        self._sampling = sampling
        self._session = session
        self._ledger = ledger
        self.put_back: deque[Sampled] = deque()
        """Sampled already, and next in line."""

    def ends_reply(self, sampled: Sampled) -> bool:
        return sampled.token in self._kit.tokenizer.vocabulary.stop_ids

    async def until(self, closer: str, take: Taker, most: int) -> None:
        """Anything at all, with a pause at `closer` if that ends in a marker."""
        await self._sample(take, most, self._sampling, self._pauses(closer))

    async def prose(
        self, take: Taker, most: int, ahead: Sequence[Sampled] = (), may_open: str = ""
    ) -> None:
        """Text in which no marker can leak. `ahead` follows the reply, and is not yet in it."""
        plan, dialect = self._plan, self._plan.dialect
        opener = dialect.opener if plan.tools and not dialect.before_answer else ""
        markers = self._kit.forced.alphabet.markers
        banned = [
            token for text, token in markers.items() if text not in opener and text not in may_open
        ]
        sampling = ban(
            self._sampling, banned if plan.request.tools or dialect.before_answer else ()
        )
        await self._sample(take, most, sampling, self._pauses(opener), ahead)

    def _pauses(self, framing: str) -> tuple[int, ...]:
        markers = self._kit.forced.alphabet.markers
        return tuple(token for text, token in markers.items() if framing.endswith(text))

    async def _sample(
        self,
        take: Taker,
        most: int,
        sampling: Sampling,
        pauses: tuple[int, ...],
        ahead: Sequence[Sampled] = (),
    ) -> None:
        ledger = self._ledger
        while self.put_back and most > 0:
            most -= 1
            if take(self.put_back.popleft()):
                return
        if most <= 0 or ledger.deadline.passed:
            return
        reply = [*ledger.tokens, *(sampled.token for sampled in ahead)]
        stream = self._session.sample(reply, 0, Stretch(most, sampling, pauses))
        async with ledger.deadline.bounding(), aclosing(stream) as tokens:
            async for sampled in tokens:
                ledger.usage.sampled_tokens += 1
                if take(sampled):
                    return
