"""Seeded draws of whole cases, since the decisions of one case are not independent."""

import hashlib
from collections.abc import Iterable

import numpy as np

from loadtest.calibrate.forecasts import Floats, Indices

_RESAMPLES = 1000


def fitting_cases(cases: Iterable[str], share: float, seed: int) -> set[str]:
    """A share of the cases, whatever order they come in."""
    ranked = sorted(set(cases), key=lambda c: hashlib.sha256(f"{seed}:{c}".encode()).digest())
    return set(ranked[: round(share * len(ranked))])


def resampled_means(columns: Floats, cases: Indices, seed: int) -> Floats:
    """The columns' means over decisions, with a row for each bootstrap sample of the cases."""
    names, owners = np.unique(cases, return_inverse=True)
    count = len(names)
    sums = np.zeros((count, columns.shape[1]))
    np.add.at(sums, owners, columns)
    sizes = np.bincount(owners)
    random = np.random.default_rng(seed)
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    # Not `@`: a BLAS that spins up threads for each small product is slow on a busy machine.
    return np.array([np.einsum("c,cm", draw, sums) / (draw * sizes).sum() for draw in draws])


def middle_95(values: Floats) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
