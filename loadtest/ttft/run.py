"""A run's samples, and the figures that follow from them."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, computed_field

from loadtest.harness.results import Run
from loadtest.stats import Rate, Spread, grouped
from loadtest.ttft.plan import Mix, Scenario, Workload
from loadtest.ttft.samples import Sample


class Summary(BaseModel):
    """One mix in one scenario."""

    scenario: Scenario
    mix: Mix
    valid: Rate
    first_output: Spread | None
    ttft: Spread | None
    first_argument: Spread | None
    total: Spread | None
    prompt_tokens: Spread | None
    cached_tokens: Spread | None

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        return cls(
            scenario=samples[0].scenario,
            mix=samples[0].mix,
            valid=Rate.of(sample.fault is None for sample in samples),
            first_output=Spread.of(sample.first_output for sample in samples),
            ttft=Spread.of(sample.ttft for sample in samples),
            first_argument=Spread.of(sample.first_argument for sample in samples),
            total=Spread.of(sample.total for sample in samples),
            prompt_tokens=Spread.of(sample.usage.prompt_tokens for sample in samples),
            cached_tokens=Spread.of(sample.usage.cached_tokens for sample in samples),
        )


class Comparison(BaseModel):
    """Cold against warm TTFT in one scenario."""

    scenario: Scenario
    warm: Spread
    cold: Spread
    median_ratio: float
    p95_ratio: float
    added_seconds: float

    @classmethod
    def of(cls, scenario: Scenario, warm: Spread, cold: Spread) -> Self:
        return cls(
            scenario=scenario,
            warm=warm,
            cold=cold,
            median_ratio=cold.median / warm.median,
            p95_ratio=cold.p95 / warm.p95,
            added_seconds=cold.median - warm.median,
        )


class TtftRun(Run):
    benchmark: Literal["ttft"] = "ttft"
    workload: Workload
    samples: list[Sample]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summaries(self) -> list[Summary]:
        groups = grouped(self.samples, lambda sample: (sample.scenario, sample.mix))
        return [Summary.of(samples) for samples in groups.values()]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def comparisons(self) -> list[Comparison]:
        return [
            Comparison.of(warm.scenario, warm.ttft, cold.ttft)
            for warm, cold in self.warm_and_cold()
            if warm.ttft and cold.ttft
        ]

    @property
    def has_answers(self) -> bool:
        return any(not sample.failed for sample in self.samples)

    @property
    def conditions(self) -> dict[str, Any]:
        return dict(self.workload)

    def warm_and_cold(self) -> list[tuple[Summary, Summary]]:
        summaries = self.summaries
        warm = {summary.scenario: summary for summary in summaries if summary.mix is Mix.WARM}
        return [
            (warm[s.scenario], s) for s in summaries if s.mix is Mix.COLD and s.scenario in warm
        ]
