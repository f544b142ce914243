"""What the decode loop reports. Every wire format renders this one stream."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from serve.errors import ApiError
from serve.request import DecisionKind, Rejection

ClosureReason = Literal["max_tokens", "context", "deadline"]
FinishReason = Literal["stop", "tool_calls", "length"]
OverrideOutcome = Literal["retried", "refused", "delivered", "withheld"]
RepairKind = Literal["cut", "filled", "chosen", "dropped"]

LEAST_LOGPROB = -9999.0  # JSON has no infinity.


@dataclass(frozen=True)
class Unenforced:
    tool: str | None
    pointer: str
    keyword: str


class RankedToken(NamedTuple):
    id: int
    token: bytes
    logprob: float
    rank: int


@dataclass(frozen=True)
class Tokenized:
    """A prompt as the model reads it."""

    tokens: tuple[int, ...]
    text: str
    names: tuple[str, ...] = ()
    """Each token as the tokenizer's vocabulary lists it."""
    logprobs: tuple[tuple[RankedToken, ...], ...] = ()
    """For each position, its own token and then the likeliest. The first has no logprob."""


@dataclass(frozen=True)
class Started:
    """The request passed every check, so a stream may send its headers."""

    prompt_tokens: int
    unenforced: tuple[Unenforced, ...] = ()
    prompts: tuple[Tokenized, ...] = ()
    """If the client asked for them."""


@dataclass(frozen=True)
class Text:
    choice: int
    text: str


@dataclass(frozen=True)
class Reasoning:
    choice: int
    text: str


@dataclass(frozen=True)
class CallOpened:
    choice: int
    call: int
    name: str
    id: str | None = None
    """Set if the model's family has a form of its own for call ids."""


@dataclass(frozen=True)
class Arguments:
    choice: int
    call: int
    text: str


@dataclass(frozen=True)
class Token:
    choice: int
    id: int


@dataclass(frozen=True)
class Logprob:
    choice: int
    token: bytes
    logprob: float
    top: tuple[tuple[bytes, float], ...]


@dataclass(frozen=True)
class ScoredOption:
    value: Any
    logprob: float
    posterior: float


@dataclass(frozen=True)
class Decided:
    """The record of one decision."""

    choice: int
    call: int | None
    pointer: str | None
    kind: DecisionKind
    chosen: Any
    options: tuple[ScoredOption, ...] = ()
    unscored: tuple[Any, ...] = ()
    temperature: float = 1.0


@dataclass(frozen=True)
class Repair:
    call: int | None
    pointer: str | None
    kind: RepairKind
    tool: str | None = None
    """Names a dropped or withheld call, which has no index."""


@dataclass(frozen=True)
class Withheld:
    """A call or a formatted answer that the model did not finish, as the closer completed it."""

    name: str | None
    arguments: str


@dataclass(frozen=True)
class Closure:
    reason: ClosureReason
    repairs: tuple[Repair, ...] = ()
    overrun_tokens: int = 0
    """The tokens that the model chose beyond the budget."""
    withheld: tuple[Withheld, ...] = ()


@dataclass(frozen=True)
class Override:
    """A value that the model wanted, and the keyword that forbids it."""

    tool: str | None
    pointer: str
    keyword: str
    wanted: str


@dataclass(frozen=True)
class Overridden:
    """The overrides of one call or formatted answer, and what became of it."""

    choice: int
    overrides: tuple[Override, ...]
    outcome: OverrideOutcome
    rejection: Rejection | None = None
    """Set if it is retried, so that another replica could take up the next attempt."""


@dataclass
class Usage:
    chosen_tokens: int = 0
    forced_tokens: int = 0
    sampled_tokens: int = 0
    """Decode steps that the engine spent, whatever became of their tokens."""
    rejected_tokens: int = 0
    scoring_passes: int = 0
    cached_tokens: int = 0
    guessed_tokens: int = 0
    """Chosen tokens that took no step of their own, since a guess led up to them."""
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Finished:
    choice: int
    reason: FinishReason
    closure: Closure | None
    usage: Usage
    stop_string: str | None = None
    stop_token: int | None = None
    """Set if it is one that the client named."""


@dataclass(frozen=True)
class Failed:
    error: ApiError


@dataclass(frozen=True)
class Warmed:
    """Not part of a reply: an automaton that was asked for ahead of any."""

    tool: str | None
    stored_bytes: int


Event = (
    Started
    | Reasoning
    | Text
    | CallOpened
    | Arguments
    | Token
    | Logprob
    | Decided
    | Overridden
    | Finished
    | Failed
)
