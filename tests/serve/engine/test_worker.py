"""Guessed positions are drawn from the distribution that the request asked for."""

from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from serve.engine.worker import sample

PROBABILITIES = torch.tensor([0.1, 0.6, 0.3])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.1, 0.6, 0.3]),
        ({"temperature": 0}, [0, 1, 0]),
        ({"temperature": 0.5}, [1 / 46, 36 / 46, 9 / 46]),
        ({"top_k": 2}, [0, 2 / 3, 1 / 3]),
        ({"top_p": 0.5}, [0, 1, 0]),
    ],
)
def test_sampling(settings, expected):
    torch.manual_seed(0)
    params = SimpleNamespace(**{"temperature": 1, "top_k": 0, "top_p": 1} | settings)
    drawn = Counter(sample(PROBABILITIES.log(), params) for _ in range(2000))
    assert [drawn[token] / 2000 for token in range(3)] == pytest.approx(expected, abs=0.04)
