"""Seeded bootstrap samples, and their 95% intervals."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def draws(count: int, seed: int, samples: int = 1000) -> Iterator[Indices]:
    """Each picks `count` of as many things, with replacement."""
    random = np.random.default_rng(seed)
    return (random.integers(count, size=count) for _ in range(samples))


def resampled_means(columns: Floats, cases: Indices, seed: int) -> Floats:
    """The columns' means in each sample. Whole cases are drawn, as their rows go together."""
    names, owners = np.unique(cases, return_inverse=True)
    sums = np.zeros((len(names), columns.shape[1]))
    np.add.at(sums, owners, columns)
    sizes = np.bincount(owners)
    times = (np.bincount(picks, minlength=len(names)) for picks in draws(len(names), seed))
    # Not `@`: a BLAS that spins up threads for each small product is slow on a busy machine.
    return np.array([np.einsum("c,cm", each, sums) / (each * sizes).sum() for each in times])


def middle_95(values: ArrayLike) -> tuple[float, float]:
    low, high = np.quantile(np.asarray(values), [0.025, 0.975])
    return float(low), float(high)
