"""What the decode loop asks of an inference engine."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from grammar_service.entry import Entry
from serve.request import Sampling

MOST_SCORED = 128


@dataclass(frozen=True)
class Automaton:
    entry: Entry
    document: int
    """Tells one document of a reply from the next, which may use the same entry."""
    written: bytes
    """The text that the automaton has already passed."""


class Guessed(NamedTuple):
    token: int
    forced: bool
    """It is the only way on from the tokens before it, so the model is not asked."""


@dataclass(frozen=True)
class Stretch:
    """How to sample until the next pause."""

    max_tokens: int
    sampling: Sampling
    pause_tokens: tuple[int, ...] = ()
    first_mask: bytes | None = None
    """The tokens that may come first, one bit each."""
    automaton: Automaton | None = None
    pause_bytes: bytes = b""
    """Pause after a token that has one of these bytes, unescaped..."""
    held_back: int = 0
    """...other than in this many leading bytes, which are forced and already dealt with."""
    guess: tuple[Guessed, ...] = ()
    """Take one step, and yield as much of this as the model agrees with, then its own next
    token. A mask applies to the first alone."""
    scored: tuple[int, ...] = ()
    """Report the logprobs of these tokens, at most `MOST_SCORED`, as `Sampled.top`."""


@dataclass(frozen=True)
class Sampled:
    token: int
    logprob: float = 0.0
    top: tuple[tuple[int, float], ...] = ()


class Session(Protocol):
    """One choice's hold on the engine: a slot and its KV cache."""

    cached_tokens: int | None
    """How much of the prompt was in the prefix cache, once the engine has seen it."""

    gives_logprobs: bool
    """False if the engine is set to report logits in their place."""

    def checks_guesses(self, sampling: Sampling) -> bool: ...

    def sample(
        self, reply: Sequence[int], forced: int, stretch: Stretch
    ) -> AsyncGenerator[Sampled, None]:
        """Continues the prompt and `reply`, whose last `forced` tokens are new forced text.

        The caller may stop early, and may leave out or replace tokens that were sampled."""
        ...

    async def prefill(self, reply: Sequence[int]) -> None:
        """Reads the prompt into the prefix cache, unless the engine has seen it already."""
        ...

    async def close(self) -> None:
        """Frees the slot. Sampling again takes another, and finds the prefix in the cache."""
        ...


class Engine(Protocol):
    def open(self, prompt: list[int], cache_salt: str | None, jumps: bool = True) -> Session: ...
