"""The tokens of one choice, and what they have cost against its budget, context and deadline."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from serve import work
from serve.decode.engine import Sampled
from serve.events import ClosureReason, Usage

_FORCED_TOKEN_STEPS = 3


class Deadline:
    def __init__(self, epoch_seconds: float | None, grace: float = 0.0) -> None:
        self._when = None
        if epoch_seconds is not None:
            left = epoch_seconds + grace - time.time()
            self._when = asyncio.get_running_loop().time() + left
        self.passed = False
        """Whether it has interrupted anything."""

    @asynccontextmanager
    async def bounding(self) -> AsyncIterator[None]:
        """Leaves the block quietly when the time is up."""
        timeout = asyncio.timeout_at(self._when)
        try:
            async with timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            self.passed = True


class TokenBudget:
    def __init__(
        self,
        max_tokens: int | None,
        allowance: int,
        room: int,
        on_token: Callable[[Sampled], None],
        deadline: float | None,
    ) -> None:
        """`allowance` is the most that `allowing` will be given, and `room` is the number of tokens
        that the context window has left after the prompt."""
        self._max_tokens = self._limit = self._usual = max_tokens
        self._allowance = allowance
        self.room = room
        self.deadline = Deadline(deadline)
        self._on_token = on_token
        self.tokens: list[int] = []
        self.chosen: Counter[int] = Counter()
        self.usage = Usage()
        self.resumed = False
        """If so, its text may now split into more tokens than the budget that it was written in."""
        self.trimmed: tuple[Sampled, int] | None = None
        """A chosen token of which only some bytes were legal, and how many."""

    @property
    def has_room(self) -> bool:
        return len(self.tokens) < self.room

    @property
    def tokens_left(self) -> int:
        room = self.room - len(self.tokens)
        if self._limit is None:
            return room
        return min(room, max(0, self._limit - self.usage.chosen_tokens))

    @property
    def horizon(self) -> int:
        """The most tokens that the model may yet choose, with any allowance."""
        if self._max_tokens is None:
            return self.room
        return max(1, self._max_tokens + self._allowance - self.usage.chosen_tokens)

    @property
    def overrun(self) -> int:
        """The chosen tokens beyond the budget."""
        return (
            0 if self._max_tokens is None else max(0, self.usage.chosen_tokens - self._max_tokens)
        )

    def go_on_from(self, usage: Usage, at_least: int) -> None:
        """Counts on from an earlier attempt, with `at_least` tokens in which to open a call."""
        self.usage, self.resumed = usage, False
        if self._max_tokens is not None:
            most = self._max_tokens + self._allowance
            self._limit = self._usual = min(
                most, max(self._max_tokens, usage.chosen_tokens + at_least)
            )

    @contextmanager
    def allowing(self, allowance: int) -> Iterator[None]:
        """Within the block, this many tokens may be chosen beyond the budget."""
        if self._max_tokens is not None and self._usual is not None:
            self._limit = max(self._usual, self._max_tokens + allowance)
        try:
            yield
        finally:
            self._limit = self._usual

    @property
    def limit_reached(self) -> ClosureReason | None:
        if self._spent:
            return "max_tokens"
        if not self.has_room:
            return "context"
        return "deadline" if self.deadline.passed else None

    def add(self, sampled: Sampled, chosen: bool) -> None:
        self._count(chosen)
        if chosen:
            self.chosen[sampled.token] += 1
            self.usage.guessed_tokens += sampled.guessed
        self._append(sampled)

    def add_trimmed(self, sampled: Sampled, legal_bytes: int) -> None:
        """Its legal bytes become a token when the forced text after them does."""
        self._count(chosen=True)
        self.trimmed = (sampled, legal_bytes)

    def add_forced(self, tokens: list[int]) -> int:
        """Returns how many of them are wholly forced."""
        trimmed, self.trimmed = self.trimmed, None
        if trimmed and tokens:
            # A token of which nothing was legal has no logprob to lend.
            self._append(
                trimmed[0]._replace(token=tokens[0]) if trimmed[1] else _certain(tokens[0])
            )
            tokens = tokens[1:]
        for token in tokens:
            work.charge(_FORCED_TOKEN_STEPS)
            self.add(_certain(token), chosen=False)
        return len(tokens)

    @property
    def _spent(self) -> bool:
        return self._limit is not None and self.usage.chosen_tokens >= self._limit

    def _count(self, chosen: bool) -> None:
        if chosen and not (self.resumed and self._spent):
            self.usage.chosen_tokens += 1
        else:
            self.usage.forced_tokens += 1

    def _append(self, sampled: Sampled) -> None:
        self.tokens.append(sampled.token)
        self._on_token(sampled)


def _certain(token: int) -> Sampled:
    return Sampled(token, top=((token, 0.0),))
