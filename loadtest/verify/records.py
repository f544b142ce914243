"""What `callseal bench verify` found, and its JSON file."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from loadtest.harness.results import Run
from loadtest.ladder.run import Climb

Switch = Literal["jump", "guess"]


class Settings(BaseModel, frozen=True):
    max_seconds: float
    max_tokens: int
    concurrency: int
    rounds: int


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "FAIL"
    NOT_RUN = "not run"
    NOT_APPLICABLE = "does not apply"


class Check(BaseModel):
    name: str
    applies: bool = True
    passes: int = 0
    faults: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if not self.applies:
            return Verdict.NOT_APPLICABLE
        if self.faults:
            return Verdict.FAIL
        return Verdict.PASS if self.passes else Verdict.NOT_RUN

    def add(self, faults: list[str | None]) -> None:
        """One entry for each thing judged: what was wrong with it, or None."""
        self.passes += faults.count(None)
        self.faults += filter(None, faults)


class Timing(BaseModel):
    """One switch at one concurrency. The lists have each round's seconds per call."""

    switch: Switch
    concurrency: int
    on: list[float] = []
    off: list[float] = []


class Advice(BaseModel):
    switch: Switch
    value: Literal["auto", "off"] | None
    reason: str


class VerifyRun(Run):
    benchmark: Literal["verify"] = "verify"
    settings: Settings
    is_callseal: bool
    checks: list[Check]
    climbs: dict[str, list[Climb]] = Field(default_factory=dict)
    """The replies at every budget, by `on_truncation`."""
    timings: list[Timing]
    advice: list[Advice]

    def checks_with(self, verdict: Verdict) -> list[Check]:
        return [check for check in self.checks if check.verdict == verdict]
