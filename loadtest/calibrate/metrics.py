"""Accuracy, Brier score, log loss and expected calibration error, with 95% intervals."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from loadtest.bootstrap import Floats, Indices, middle_95, resampled_means
from loadtest.calibrate.forecasts import Forecasts
from loadtest.stats import Rate

Metric = Literal["accuracy", "brier", "log_loss", "ece"]
METRIC_NAMES: dict[Metric, str] = {
    "accuracy": "accuracy",
    "brier": "Brier score",
    "log_loss": "log loss",
    "ece": "calibration error",
}

_ROUNDING = 1e-9


class Estimate(BaseModel, frozen=True):
    value: float
    interval: tuple[float, float] | None
    """None from a single case, which shows no spread."""


class Bin(BaseModel, frozen=True):
    confidence: float
    right: Rate


class Metrics(BaseModel, frozen=True):
    decisions: int
    accuracy: Estimate
    brier: Estimate
    log_loss: Estimate | None
    """Over the decisions whose label was scored; None if there is none."""
    without_log_loss: int
    ece: Estimate
    reliability: list[Bin]

    @classmethod
    def of(cls, forecasts: Forecasts, bins: int, seed: int) -> Self:
        confidence, right, cases = forecasts.confidence, forecasts.right, forecasts.cases
        scored = ~np.isnan(forecasts.log_loss)
        # A bin includes its upper edge, also where a logarithm's rounding has moved it a little.
        binned = (np.ceil(confidence * bins - _ROUNDING).astype(np.intp) - 1).clip(0)
        return cls(
            decisions=len(right),
            accuracy=_accuracy(forecasts, seed),
            brier=_mean(forecasts.brier, cases, seed),
            log_loss=(
                _mean(forecasts.log_loss[scored], cases[scored], seed) if scored.any() else None
            ),
            without_log_loss=int((~scored).sum()),
            ece=_ece(np.eye(bins)[binned] * (right - confidence)[:, None], cases, seed),
            reliability=[
                Bin(
                    confidence=confidence[binned == each].mean(),
                    right=Rate.of(right[binned == each].tolist()),
                )
                for each in np.unique(binned)
            ],
        )

    def __getitem__(self, metric: Metric) -> Estimate | None:
        estimate: Estimate | None = getattr(self, metric)
        return estimate


def _mean(values: Floats, cases: Indices, seed: int) -> Estimate:
    means = resampled_means(values[:, None], cases, seed)
    return Estimate(value=values.mean(), interval=middle_95(means) if np.ptp(cases) else None)


def _accuracy(forecasts: Forecasts, seed: int) -> Estimate:
    """The bootstrap sees no doubt when all are right, and Wilson does not see the cases."""
    resampled = _mean(forecasts.right.astype(np.float64), forecasts.cases, seed)
    if resampled.interval is None:
        return resampled
    ends = *resampled.interval, *Rate.of(forecasts.right.tolist()).interval()
    return Estimate(value=resampled.value, interval=(min(ends), max(ends)))


def _ece(gaps_by_bin: Floats, cases: Indices, seed: int) -> Estimate:
    """Noise only adds to this figure, so its own percentiles would never reach down to 0.

    It is the norm of a mean, and so is off by at most the norm of that mean's error.
    """
    gaps = gaps_by_bin.mean(axis=0)
    value = np.abs(gaps).sum()
    reach = np.quantile(np.abs(resampled_means(gaps_by_bin, cases, seed) - gaps).sum(axis=1), 0.95)
    interval = max(0.0, value - reach), min(1.0, value + reach)
    return Estimate(value=value, interval=interval if np.ptp(cases) else None)
