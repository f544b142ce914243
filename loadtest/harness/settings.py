"""How a labelled case becomes a request."""

import math
from typing import Literal

from pydantic import BaseModel, field_validator

from loadtest.client.endpoint import STREAMED
from loadtest.client.reply import Json
from loadtest.errors import BenchError
from loadtest.grading.cases import Case

# A reply is judged by these, so a run's record must say what they were.
_OWN_FIELDS = {
    "messages": "--cases",
    "tools": "--cases",
    "model": "--model",
    "tool_choice": "--tool-choice",
    "temperature": "--temperature",
    "seed": "--seed",
    "max_tokens": "--max-tokens",
    "max_completion_tokens": "--max-tokens",
    "stream": None,
    "n": None,
}


class Settings(BaseModel, frozen=True):
    tool_choice: Literal["auto", "required"] = "auto"
    max_tokens: int = 512
    temperature: float = 0.0
    seed: int | None = None
    strict: bool = False
    stream: bool = True
    extra_body: Json = {}
    concurrency: int = 1

    @field_validator("temperature")
    @classmethod
    def _is_finite(cls, temperature: float) -> float:
        if not math.isfinite(temperature):
            raise BenchError(f"--temperature {temperature}: give a number such as 0 or 1")
        return temperature

    @field_validator("extra_body")
    @classmethod
    def _leaves_own_fields(cls, extra_body: Json) -> Json:
        for name, flag in _OWN_FIELDS.items():
            if name in extra_body:
                way_out = f"use {flag}" if flag else "leave it out"
                raise BenchError(f"--extra-body may not set {name!r}; {way_out}")
        return extra_body

    def request(self, case: Case) -> Json:
        body: Json = {
            "messages": case.messages,
            "tools": [_strictly(tool) for tool in case.tools] if self.strict else case.tools,
            "tool_choice": self.tool_choice,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
        }
        if self.seed is not None:
            # With one seed, every case would draw the same noise, and none would be independent.
            body["seed"] = (self.seed + int(case.digest, 16)) % 2**31
        if self.stream:
            body |= STREAMED
        return body | self.extra_body

    def __str__(self) -> str:
        return (
            f"tool_choice {self.tool_choice}, temperature {self.temperature:g}, "
            f"concurrency {self.concurrency}"
        )


def _strictly(tool: Json) -> Json:
    return tool | {"function": tool["function"] | {"strict": True}}
