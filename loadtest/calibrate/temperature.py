"""Fits the temperature with the least log loss."""

import math
from collections.abc import Sequence

import numpy as np

from loadtest.bootstrap import middle_95, resampled_means
from loadtest.calibrate.decisions import Decision
from loadtest.calibrate.forecasts import Logprobs
from loadtest.calibrate.metrics import Estimate

LEAST_CASES = 20
LEAST_MISTAKES = 3
COLDEST, HOTTEST = 0.05, 20.0

_GRID = np.geomspace(COLDEST, HOTTEST, 201)


class NoFit(Exception):
    """These decisions do not pin a temperature down. The message says why."""


def fit_temperature(decisions: Sequence[Decision], seed: int) -> Estimate:
    """From the raw logprobs, so the result replaces any temperature that the server applied."""
    scored = [decision for decision in decisions if decision.labelled is not None]
    _check_enough(scored)
    logprobs = Logprobs(scored)
    losses = np.column_stack([logprobs.at(temperature).log_loss for temperature in _GRID])
    best = int(losses.mean(axis=0).argmin())
    if best == 0:
        raise NoFit(f"the best temperature is below {COLDEST:g}; check that the logprobs are raw")
    if best == len(_GRID) - 1:
        raise NoFit(
            f"the best temperature is above {HOTTEST:g}, so the scores say next to nothing "
            "about the labels; check the labels"
        )
    # The loss is convex in 1/T, so the least lies between the best point's neighbours.
    near = np.geomspace(_GRID[best - 1], _GRID[best + 1], 121)
    exact = min(near, key=lambda temperature: logprobs.at(temperature).log_loss.mean())
    resampled = _GRID[resampled_means(losses, logprobs.cases, seed).argmin(axis=1)]
    return Estimate(value=float(f"{exact:.4g}"), interval=middle_95(resampled))


def _check_enough(scored: Sequence[Decision]) -> None:
    if (cases := len({decision.case for decision in scored})) < LEAST_CASES:
        raise NoFit(
            f"a fit needs {LEAST_CASES} cases with a scored label, and the fitting part has "
            f"{cases}; add cases"
        )
    mistakes = len({d.case for d in scored if _label_trails(d)})
    if mistakes == 0:
        raise NoFit(
            "the model is right in every case of the fitting part, so a lower temperature "
            "always looks better; add harder cases"
        )
    if mistakes < LEAST_MISTAKES:
        raise NoFit(
            f"a fit needs {LEAST_MISTAKES} cases with a mistake, and the fitting part has "
            f"{mistakes}; add more or harder cases"
        )


def _label_trails(decision: Decision) -> bool:
    """A tie is the same at every temperature, so it does not count."""
    label, top = (decision.options[i or 0].logprob for i in (decision.labelled, decision.top))
    return not math.isclose(label, top)
