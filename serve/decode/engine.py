"""What decoding asks of an inference engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from grammar_service.entry import Entry
from serve.matching.guide import Guide
from serve.request import Sampling, TextOptions

MOST_SCORED = 128
LIKELIEST = 8
"""How many of the unmasked model's likeliest tokens show what it wants."""


@dataclass
class Prompt:
    tokens: list[int]
    cache_salt: str | None
    rank: int | None = None
    """The data-parallel rank that has it cached. The engine sets it at the first request."""
    priority: int = 0
    adapter: str | None = None
    images: Any = None
    """As the engine prepared them for these tokens."""


@dataclass(frozen=True)
class SampleRequest:
    sampling: Sampling
    max_tokens: int
    guide: Guide | None = None
    automata: Mapping[str | None, Entry] = field(default_factory=dict)
    """By tool, with None for the answer."""
    scored: tuple[int, ...] = ()
    """Report the logprobs of these tokens, at most `MOST_SCORED`, as `Sampled.top`."""
    continues: bool = False
    """It serves a reply that is under way, and does not queue behind new ones."""
    text_options: TextOptions = field(default_factory=TextOptions)
    prompt_logprobs: int | None = None


class Sampled(NamedTuple):
    token: int
    logprob: float = 0.0
    top: tuple[tuple[int, float], ...] = ()
    guessed: bool = False
    """It took no step of its own."""


Ranked = dict[int, tuple[float, int]]
"""The logprob and the rank of some tokens at one position, the one that stands there first."""


class Generation(Protocol):
    """One request in the engine."""

    cached_tokens: int | None
    """How much of its text was in the prefix cache, once it has had a step."""
    prompt_logprobs: list[Ranked]
    """If they were asked for, likewise. The first position has none."""

    async def step(self) -> list[Sampled]:
        """The tokens of its next step. None are left once it has ended."""
        ...

    async def abort(self) -> None: ...


class Engine(Protocol):
    jumps: bool
    guesses: bool
    gives_logprobs: bool
    """False if it is set to report logits in their place."""

    async def submit(
        self, prompt: Prompt, reply: list[int], request: SampleRequest
    ) -> Generation: ...
