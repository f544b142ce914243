"""Labelled decisions, and what they show for each kind."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field

from loadtest.calibrate.coverage import Threshold
from loadtest.calibrate.decisions import KINDS, Decision
from loadtest.calibrate.forecasts import Logprobs
from loadtest.calibrate.metrics import Estimate, Metrics
from loadtest.calibrate.temperature import NoFit, fit_temperature
from loadtest.harness.results import Run
from serve.request import DecisionKind

LEAST_HELD_OUT = 10


class Settings(BaseModel, frozen=True):
    target_accuracy: float = 0.95
    fit_share: float = 0.5
    seed: int = 0
    bins: int = 10


class Parts(BaseModel, frozen=True):
    """The decisions of one kind."""

    fitting: list[Decision]
    held_out: list[Decision]

    @property
    def whole(self) -> list[Decision]:
        return self.fitting + self.held_out


class HeldOut(BaseModel, frozen=True):
    metrics: Metrics
    threshold: Threshold | None

    @classmethod
    def of(cls, parts: Parts, temperature: float | None, settings: Settings) -> Self:
        fitting, held_out = (Logprobs(p).at(temperature) for p in (parts.fitting, parts.held_out))
        return cls(
            metrics=Metrics.of(held_out, settings.bins, settings.seed),
            threshold=Threshold.meeting(settings.target_accuracy, fitting, held_out),
        )


class Findings(BaseModel):
    served: Metrics
    """Of all decisions, with the posteriors that the server gave."""
    before: HeldOut | None = None
    after: HeldOut | None = None
    temperature: Estimate | None = None
    why_no_fit: str | None = None

    @classmethod
    def of(cls, parts: Parts, settings: Settings) -> Self:
        findings = cls(served=Metrics.of(Logprobs(parts.whole).at(), settings.bins, settings.seed))
        if parts.fitting and parts.held_out:
            findings.before = HeldOut.of(parts, None, settings)
        try:
            temperature = fit_temperature(parts.fitting, settings.seed)
            _check_held_out(parts.held_out)
        except NoFit as refusal:
            findings.why_no_fit = str(refusal)
        else:
            findings.temperature = temperature
            findings.after = HeldOut.of(parts, temperature.value, settings)
        return findings


class Verdict(BaseModel, frozen=True):
    passed: bool | None
    """None if the gate's figure could not be measured."""
    text: str


class CalibrateRun(Run):
    """For decisions from a file, `url` is its path."""

    benchmark: Literal["calibrate"] = "calibrate"
    settings: Settings
    findings: dict[DecisionKind, Findings] = Field(default_factory=dict)
    gates: list[Verdict] = Field(default_factory=list)
    left_out: Counter[str] = Field(default_factory=Counter)
    """How many decisions count in no figure, for each reason."""
    failures: list[tuple[str, str]] = Field(default_factory=list)
    """Each case whose request failed, and the error."""
    decisions: list[Decision] = Field(default_factory=list)

    def analyse(self) -> None:
        if trivial := sum(not _is_a_choice(decision) for decision in self.decisions):
            self.left_out["fewer than two options were scored"] = trivial
        self.findings = {k: Findings.of(parts, self.settings) for k, parts in self.split().items()}

    def split(self) -> dict[DecisionKind, Parts]:
        counted = [
            decision.model_copy(update={"case": decision.case or f"decision {number}"})
            for number, decision in enumerate(self.decisions, 1)
            if _is_a_choice(decision)
        ]
        cases = (str(decision.case) for decision in counted)
        fitting = _fitting_cases(cases, self.settings.fit_share, self.settings.seed)
        by_kind = {kind: [d for d in counted if d.kind == kind] for kind in KINDS}
        return {
            kind: Parts(
                fitting=[d for d in decisions if d.case in fitting],
                held_out=[d for d in decisions if d.case not in fitting],
            )
            for kind, decisions in by_kind.items()
            if decisions
        }


def _fitting_cases(cases: Iterable[str], share: float, seed: int) -> set[str]:
    """A share of the cases, whatever order they come in."""
    ranked = sorted(set(cases), key=lambda c: hashlib.sha256(f"{seed}:{c}".encode()).digest())
    return set(ranked[: round(share * len(ranked))])


def _is_a_choice(decision: Decision) -> bool:
    return len(decision.options) > 1


def _check_held_out(held_out: Sequence[Decision]) -> None:
    if (cases := len({decision.case for decision in held_out})) < LEAST_HELD_OUT:
        raise NoFit(
            f"checking a fit needs {LEAST_HELD_OUT} held-out cases, and there are {cases}; "
            "add cases, or lower --fit-share"
        )
