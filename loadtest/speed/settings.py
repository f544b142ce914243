"""What a speed run is asked to measure. This module loads without the bench extra."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel


class Scenario(StrEnum):
    """In the order in which they run: long prompts come last, as they may evict the others."""

    CALLS = "calls"
    CHAT = "chat"
    OVERLOAD = "overload"
    OVERHEAD = "overhead"
    LONG = "long"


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

    def requests_at(self, concurrency: int) -> int:
        return max(self.requests, self.rounds * concurrency)


class Peer(StrEnum):
    """Ways to run stock vLLM."""

    XGRAMMAR = "xgrammar"
    LLGUIDANCE = "llguidance"
    LLGUIDANCE_COMPACT = "llguidance-compact"
    NGRAM = "ngram"
