"""What a run will send."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, Field


class Mode(StrEnum):
    """How a request asks for a document."""

    REQUIRED = "required"
    NAMED = "named"
    FORMAT = "format"


class Mix(StrEnum):
    """Which schemas a request carries."""

    COLD = "cold"
    WARM = "warm"
    SUBSETS = "subsets"
    TIGHT = "tight"


class Scenario(BaseModel, frozen=True):
    """The conditions under which mixes are compared."""

    mode: Mode
    tools: int
    prefix_cached: bool

    @property
    def name(self) -> str:
        if self.mode is Mode.FORMAT:
            return "response_format"
        return f"{self.mode}, {self.tools} {'tool' if self.tools == 1 else 'tools'}"

    @property
    def full_name(self) -> str:
        return self.name if self.prefix_cached else f"{self.name}, uncached"


class Workload(BaseModel, frozen=True):
    """What two runs must share for their figures to be comparable."""

    tools_file: str | None = None
    new_tools: int | None = None
    """How many of a cold request's tools are new. None means all."""
    keep_bounds: bool = False
    max_tokens: int = 128
    users: int = 1
    pause: float = 0.0
    extra_body: dict[str, Any] = Field(default_factory=dict)


class Plan(BaseModel, frozen=True):
    workload: Workload
    modes: list[Mode]
    tool_counts: list[int]
    mixes: list[Mix]
    requests: int
    uncached_requests: int
    max_seconds: int
    own_tools: list[dict[str, Any]] | None = None
    """None stands for generated tools."""

    def scenarios(self) -> Iterator[Scenario]:
        # The uncached ones come last: they are slow, and push other prompts out of the cache.
        for cached in (True, False):
            for count in self.tool_counts:
                for mode in self.modes:
                    # A request has one format, however many tools it could have had.
                    if mode is Mode.FORMAT and count != self.tool_counts[0]:
                        continue
                    tools = 0 if mode is Mode.FORMAT else count
                    scenario = Scenario(mode=mode, tools=tools, prefix_cached=cached)
                    if self.turns(scenario):
                        yield scenario

    def turns(self, scenario: Scenario) -> list[Mix]:
        """Mixes take turns, so that a machine that slows down slows them all."""
        rounds = self.requests if scenario.prefix_cached else self.uncached_requests
        mixes = [mix for mix in self.mixes if scenario.tools or mix is not Mix.SUBSETS]
        return mixes * rounds

    @property
    def timed_requests(self) -> int:
        return sum(len(self.turns(scenario)) for scenario in self.scenarios())
