"""A model's accuracy runs at several precisions, each held against the top one."""

from typing import Literal, Self

from pydantic import BaseModel, Field, computed_field

from loadtest.accuracy.run import AccuracyRun
from loadtest.grading.outcome import pairs
from loadtest.harness.results import Run
from loadtest.stats import Paired, Rate


class Rung(BaseModel):
    run: AccuracyRun
    unconstrained: AccuracyRun | None = None
    rounding: str | None = None
    """How the weights were rounded, if they only stand in for a kernel."""


class Agreement(BaseModel):
    """With the top rung, in the cases that it answered."""

    tools: Rate
    arguments: Rate
    """Of the cases in which the top rung made a call."""
    correct: Paired

    @classmethod
    def of(cls, run: AccuracyRun, top: AccuracyRun) -> Self:
        both = [pair for pair in pairs(run.outcomes, top.outcomes) if not pair[1].error]
        return cls(
            tools=Rate.of(ours.has_tools_of(theirs) for ours, theirs in both),
            arguments=Rate.of(ours.has_calls_of(theirs) for ours, theirs in both if theirs.calls),
            correct=Paired.of((ours.correct, theirs.correct) for ours, theirs in both),
        )


class QuantRun(Run):
    """Its URL and model are the top rung's."""

    benchmark: Literal["quant"] = "quant"
    rungs: list[Rung] = Field(min_length=1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def agreement(self) -> dict[str, Agreement]:
        top, *lower = (rung.run for rung in self.rungs)
        return {run.label: Agreement.of(run, top) for run in lower}
