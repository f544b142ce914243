"""Decides whether a run is worse than its baseline."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import BaseModel

from loadtest.accuracy.run import AccuracyRun
from loadtest.errors import BenchError
from loadtest.harness.results import Run
from loadtest.stats import Rate

_ROUNDING = 1e-9


class Tolerances(BaseModel, frozen=True):
    validity_drop: float
    """In percentage points, as is the next."""
    accuracy_drop: float
    slowdown: float
    """A ratio of the median times, as the next is of their p95."""
    tail_slowdown: float


class Check(BaseModel, frozen=True):
    name: str
    unit: Literal["%", "s"]
    baseline: float
    measured: float
    limit: float
    passed: bool


class Comparison(Run):
    benchmark: Literal["compare"] = "compare"
    verdict: Literal["pass", "worse"]
    tolerances: Tolerances
    checks: list[Check]

    @classmethod
    def of(cls, run: AccuracyRun, baseline: AccuracyRun, tolerances: Tolerances) -> Self:
        """Raises BenchError unless both are complete runs of the same cases and settings."""
        check_complete(baseline)
        check_complete(run)
        ours, theirs = ({o.digest: o.id for o in each.outcomes} for each in (run, baseline))
        if odd := sorted((ours | theirs)[digest] for digest in ours.keys() ^ theirs.keys()):
            raise BenchError(
                f"{run.label} and {baseline.label} ran different cases, such as {odd[0]!r}; "
                "measure with --url, which sends the baseline's own"
            )
        if differences := baseline.differences(run):
            raise BenchError(
                f"{run.label} ran with {differences}; "
                "measure with --url, which uses the baseline's settings"
            )
        checks = list(_checks(run, baseline, tolerances))
        passed = all(check.passed for check in checks)
        if passed and run.summary.right_tool.count and not run.summary.valid.count:
            raise BenchError(
                f"{run.label} tried no call, so its validity is unknown; "
                "record a baseline with --tool-choice required"
            )
        return cls(
            label=run.label,
            url=run.url,
            model=run.model,
            started=run.started,
            verdict="pass" if passed else "worse",
            tolerances=tolerances,
            checks=checks,
        )


def check_complete(run: AccuracyRun) -> None:
    if run.shortfall:
        raise BenchError(f"cannot compare, as {run.label} {run.shortfall}; measure it again")


def _checks(run: AccuracyRun, baseline: AccuracyRun, allowed: Tolerances) -> Iterator[Check]:
    now, then = run.summary, baseline.summary
    yield _at_least("schema-valid", now.valid, then.valid, allowed.validity_drop)
    yield _at_least("correct", now.correct, then.correct, allowed.accuracy_drop)
    assert now.seconds and then.seconds, "a complete run has replies"
    yield _at_most("median time", now.seconds.median, then.seconds.median, allowed.slowdown)
    yield _at_most("p95 time", now.seconds.p95, then.seconds.p95, allowed.tail_slowdown)


def _at_least(name: str, now: Rate, then: Rate, drop: float) -> Check:
    # A run that tried no call made no invalid one. If it should have, it does not pass.
    measured, baseline = (100.0 if r.value is None else 100 * r.value for r in (now, then))
    limit = max(0.0, baseline - drop)
    passed = measured >= limit - _ROUNDING
    return Check(
        name=name, unit="%", baseline=baseline, measured=measured, limit=limit, passed=passed
    )


def _at_most(name: str, now: float, then: float, ratio: float) -> Check:
    limit = then * ratio
    return Check(name=name, unit="s", baseline=then, measured=now, limit=limit, passed=now <= limit)
