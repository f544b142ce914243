"""What a speed run is asked to measure."""

from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field


class Scenario(StrEnum):
    """In the order in which they run: long prompts come last, as they may evict the others."""

    CALLS = "calls"
    CHAT = "chat"
    OVERLOAD = "overload"
    OVERHEAD = "overhead"
    RECITAL = "recital"
    LONG = "long"


class Kind(StrEnum):
    """Of the replies that the reciting model knows."""

    SHORT = "short"
    CODE = "code"
    CHAT = "chat"
    EDIT = "edit"


class Load(NamedTuple):
    """One row of the recital."""

    kind: Kind
    clients: Annotated[int, Field(ge=1, le=1024)]

    @property
    def name(self) -> str:
        what = "plain chat" if self.kind == Kind.CHAT else f"{self.kind} calls"
        return f"{what}, {'alone' if self.clients == 1 else f'{self.clients} at once'}"


class Settings(BaseModel, frozen=True):
    scenarios: list[Scenario]
    concurrency: list[int]
    requests: int
    rounds: int
    max_tokens: int
    tool_choice: Literal["required", "auto"]
    stream: bool
    chat_requests: int
    chat_tokens: int
    max_num_seqs: int | None
    overhead_requests: int
    long_prompts: int
    long_tokens: int
    loads: list[Load] = []

    def requests_at(self, concurrency: int) -> int:
        return max(self.requests, self.rounds * concurrency)


class Peer(StrEnum):
    """Ways to run stock vLLM."""

    XGRAMMAR = "xgrammar"
    LLGUIDANCE = "llguidance"
    LLGUIDANCE_COMPACT = "llguidance-compact"
    NGRAM = "ngram"
