import random

import pytest

from loadtest.stats import F1, Paired, Rate


def test_f1_and_its_interval_follow_from_the_overlap():
    score = F1.of([(True, True)] * 6 + [(True, False)] + [(False, True)] * 3 + [(False, False)] * 9)
    assert score.value == pytest.approx(2 * 6 / (2 * 6 + 1 + 3))
    overlap = [bound / (2 - bound) for bound in score.interval()]
    assert overlap == pytest.approx(Rate(hits=6, count=10).interval())
    assert F1.of([(False, False)]).value is None


@pytest.mark.parametrize("weights", [(70, 8, 3, 19), (25, 30, 20, 25), (5, 45, 45, 5)])
def test_the_paired_interval_covers_the_true_difference_95_times_in_100(weights):
    rng = random.Random(0)
    cells = (True, True), (True, False), (False, True), (False, False)
    truth = (weights[1] - weights[2]) / 100
    intervals = [Paired.of(rng.choices(cells, weights, k=100)).interval() for _ in range(1500)]
    assert 0.93 <= Rate.of(low <= truth <= high for low, high in intervals).value <= 0.975


@pytest.mark.parametrize(("both", "neither"), [(20, 0), (10, 10), (0, 20), (0, 0)])
def test_runs_that_never_differ_still_leave_doubt(both, neither):
    low, high = Paired(both=both, only_first=0, only_second=0, neither=neither).interval()
    assert low == pytest.approx(-high)
    assert high > 0.01
