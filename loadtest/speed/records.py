"""What a speed run keeps of each request, and its JSON file."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from loadtest.client.reply import Reply, Usage
from loadtest.grading.cases import Case
from loadtest.grading.outcome import reply_fault
from loadtest.grading.scoring import are_correct
from loadtest.harness.results import Run
from loadtest.speed.settings import Scenario, Settings


class Sample(BaseModel):
    """One timed request."""

    id: str
    """Its place in the scenario, and its case. The same request has the same id on any server."""
    seconds: float
    error: str | None = None
    usage: Usage = Usage()
    first_output: float | None = None
    pauses: list[float] = []
    """Between one chunk of output and the next. Only a stream has any."""
    calls: int = 1
    """The calls that were wanted, so that a server gains nothing from repeating itself."""
    valid: bool | None = None
    correct: bool | None = None
    cpu_seconds: dict[str, float] = {}
    """By role, its share of what the server's own processes used in its burst of calls."""
    long_prompt_seconds: float | None = None

    @classmethod
    def of_text(cls, id: str, reply: Reply) -> Self:
        return cls(
            id=id,
            seconds=reply.seconds,
            error=reply.error,
            usage=reply.usage,
            first_output=reply.first_output,
            pauses=[round(pause, 6) for pause in reply.pauses],
        )

    @classmethod
    def of_call(cls, id: str, reply: Reply, case: Case) -> Self:
        sample = cls.of_text(id, reply)
        sample.calls = len(case.expected)
        sample.valid = not reply_fault(reply, case.tools, needs_call=True)
        sample.correct = sample.valid and are_correct(list(reply.calls.values()), case.expected)
        return sample


class Round(BaseModel):
    """One turn of a load of the recital."""

    rate: float
    """Replies per second."""
    cpu_seconds: dict[str, float] = {}
    """By role, what the server's own processes used for each reply."""


class Measurement(BaseModel):
    """One scenario at one size."""

    scenario: Scenario
    name: str
    concurrency: int = 1
    samples: list[Sample] = []
    seconds: float | None = None
    """From the first request to the last reply. None unless every request was sent."""
    rounds: list[Round] = []
    skipped: str | None = None
    """Why it does not apply to this server."""
    fault: str | None = None
    """Why it could not be finished."""
    figures: dict[str, float] = {}

    @property
    def answered(self) -> list[Sample]:
        """A quick refusal is not a quick call."""
        return [sample for sample in self.samples if not sample.error]


class Ratio(BaseModel):
    """A figure of this run over a peer's, with its 95% interval."""

    measurement: str
    figure: str
    peer: str
    fastest: bool
    """Whether no other peer did better in this figure."""
    ratio: float
    interval: tuple[float, float] | None


class SpeedRun(Run):
    benchmark: Literal["speed"] = "speed"
    settings: Settings
    is_callseal: bool = False
    cache_salted: bool = True
    """Whether the server took a `cache_salt`, which hides earlier runs from its prefix cache."""
    command: list[str] | None = None
    """How the server was started, if this benchmark started it."""
    not_run: str | None = None
    measurements: list[Measurement] = Field(default_factory=list)
    ratios: list[Ratio] = Field(default_factory=list)
    peers: list["SpeedRun"] = Field(default_factory=list)
    """The servers that the same command started after this one."""

    @property
    def has_answers(self) -> bool:
        return any(m.answered for run in (self, *self.peers) for m in run.measurements)

    @property
    def conditions(self) -> dict[str, Any]:
        """Scenarios and loads pick what to measure, and change no figure."""
        return self.settings.model_dump(exclude={"scenarios", "loads"})

    def find(self, name: str) -> Measurement | None:
        return next((m for m in self.measurements if m.name == name and m.answered), None)
