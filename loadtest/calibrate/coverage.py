"""What a router gets by acting only on decisions at or above a confidence."""

import math
from decimal import ROUND_DOWN, Decimal
from typing import Self

import numpy as np
from pydantic import BaseModel

from loadtest.bootstrap import Floats
from loadtest.calibrate.forecasts import Forecasts
from loadtest.stats import Rate

LEAST_KEPT = 10

_ROUNDING = 1e-12


class Threshold(BaseModel, frozen=True):
    confidence: float
    fitting: Rate
    """How many of the kept decisions are right, in the part that chose the threshold."""
    held_out: Rate
    coverage: float
    """The share of held-out decisions that it keeps."""

    @classmethod
    def meeting(cls, target: float, fitting: Forecasts, held_out: Forecasts) -> Self | None:
        """The lowest threshold that meets the target on the fitting part, if one does."""
        levels, kept, accuracy = coverage_curve(fitting)
        meets = np.flatnonzero((accuracy >= target) & (kept >= LEAST_KEPT))
        if not len(meets):
            return None
        last = meets[-1]
        keeps_all = last == len(levels) - 1
        confidence = 0.0 if keeps_all else _short_decimal(levels[last + 1], levels[last])
        checked = _kept(held_out, confidence)
        return cls(
            confidence=confidence,
            fitting=_kept(fitting, confidence),
            held_out=checked,
            coverage=checked.count / len(held_out.right),
        )


def coverage_curve(forecasts: Forecasts) -> tuple[Floats, Floats, Floats]:
    """For each confidence, highest first: itself, how many reach it, and their accuracy."""
    order = np.argsort(-forecasts.confidence)
    confidence = forecasts.confidence[order]
    # No threshold can part decisions that are equally confident.
    ends = np.flatnonzero(-np.diff(confidence, append=-math.inf) > _ROUNDING)
    kept = (ends + 1).astype(np.float64)
    return confidence[ends], kept, np.cumsum(forecasts.right[order])[ends] / kept


def _kept(forecasts: Forecasts, confidence: float) -> Rate:
    return Rate.of(forecasts.right[forecasts.confidence >= confidence].tolist())


def _short_decimal(above: float, at_most: float) -> float:
    """A threshold that people can copy, and that keeps the same decisions."""
    cuts = (Decimal(at_most).quantize(Decimal(10) ** -n, ROUND_DOWN) for n in range(2, 16))
    return next(cut for cut in map(float, cuts) if cut > above + _ROUNDING / 2)
