import math
import random

import pytest
from pytest import approx

from loadtest.calibrate.coverage import Threshold
from loadtest.calibrate.forecasts import Logprobs
from loadtest.calibrate.metrics import Metrics
from loadtest.calibrate.run import CalibrateRun, Settings
from loadtest.calibrate.temperature import NoFit, fit_temperature
from loadtest.stats import Rate
from tests.loadtest.calibrate.labelled import overconfident, parsed, record, repeated


def forecasts(lines, temperature=None):
    return Logprobs(parsed(lines)).at(temperature)


def metrics(lines, temperature=None):
    return Metrics.of(forecasts(lines, temperature), bins=10, seed=0)


def run_of(lines, **settings):
    settings = Settings(**settings)
    return CalibrateRun(label="", url="", model="", settings=settings, decisions=parsed(lines))


def test_a_worked_example():
    found = metrics(
        [
            record({"a": 0.85, "b": 0.15}, label="a"),
            record({"a": 0.1, "b": 0.9}, label="a"),
            record({"a": 0.2, "b": 0.55, "c": 0.25}, label="b"),
            record({"a": 0.4, "b": 0.3, "c": 0.3}, label="c"),
        ]
    )
    assert found.accuracy.value == 0.5
    assert found.brier.value == approx((0.045 + 1.62 + 0.305 + 0.74) / 4)
    assert found.log_loss.value == approx(-math.log(0.85 * 0.1 * 0.55 * 0.3) / 4)
    # The first two share the bin that ends at 0.9.
    assert found.ece.value == approx((2 * 0.375 + 0.45 + 0.4) / 4)
    bins = [(round(b.confidence, 6), b.right.hits, b.right.count) for b in found.reliability]
    assert bins == [(0.4, 0, 1), (0.55, 1, 1), (0.875, 1, 2)]


def test_a_label_far_below_the_top_is_not_clipped():
    options = [{"value": "a", "logprob": -800}, {"value": "b", "logprob": -2800}]
    found = metrics([{"kind": "tool", "options": options, "label": "b"}])
    assert (found.log_loss.value, found.brier.value, found.ece.value) == (2000, 2, 1)
    assert found.accuracy.interval is None


@pytest.mark.parametrize("more", [{"unscored": ["c"]}, {}])
def test_a_label_without_a_logprob_is_wrong_and_has_no_log_loss(more):
    odds = {"a": 0.75, "b": 0.25}
    found = metrics([record(odds, label="a"), record(odds, label="c", **more)])
    assert (found.accuracy.value, found.without_log_loss) == (0.5, 1)
    assert found.brier.value == approx((0.125 + 1.625) / 2)
    assert found.log_loss.value == approx(-math.log(0.75))


def test_true_is_not_one():
    options = [{"value": 1, "logprob": -0.1}, {"value": True, "logprob": -3}]
    assert metrics([{"kind": "enum", "options": options, "label": True}]).accuracy.value == 0


def test_a_tie_goes_to_the_chosen_option_whatever_the_label():
    tied = [record({"a": 0.5, "b": 0.5}, chosen="b", label=label) for label in "ab"]
    assert forecasts(tied).right.tolist() == [False, True]


def test_a_served_temperature_is_applied_and_a_fit_replaces_it():
    lines = repeated(0.9, 30, 10, temperature=2)
    assert forecasts(lines).confidence == approx(0.75)
    # Odds of 9 become the observed odds of 3 under a square root.
    assert fit_temperature(parsed(lines), seed=0).value == approx(2, abs=1e-3)


@pytest.mark.parametrize("truth", [0.5, 3])
def test_a_fit_finds_the_true_temperature(truth):
    fitted = fit_temperature(parsed(overconfident(1000, truth)), seed=0)
    low, high = fitted.interval
    assert 0.75 * truth < low < truth < high < 1.3 * truth
    assert low < fitted.value < high


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (repeated(0.9, 50, 0), "right in every case"),
        (repeated(0.9, 50, 0) + repeated(0.5, 0, 5), "right in every case"),
        (repeated(0.9, 50, 2), "3 cases with a mistake, and the fitting part has 2"),
        (repeated(0.9, 10, 9), "20 cases .* has 19"),
        (repeated(0.9, 40, 10, case="one"), "20 cases .* has 1;"),
        (repeated(0.9, 20, 20), "above 20"),
        (repeated(0.9, 0, 40), "above 20"),
        (repeated(0.501, 40, 4), "below 0.05"),
        ([], "has 0"),
    ],
)
def test_degenerate_data_gets_a_reason_and_no_temperature(lines, why):
    with pytest.raises(NoFit, match=why):
        fit_temperature(parsed(lines), seed=0)


def test_intervals_cover_the_truth_and_widen_when_decisions_share_cases():
    lines = overconfident(200, 1)
    alone = metrics(lines)
    assert alone.ece.interval[0] == 0 < alone.ece.value
    assert metrics(overconfident(400, 6)).ece.interval[0] > 0.1

    def width(estimate):
        return estimate.interval[1] - estimate.interval[0]

    copied = metrics([line | {"case": n} for n, line in enumerate(lines) for _ in range(9)])
    for metric in ("brier", "log_loss", "ece"):
        assert width(copied[metric]) == approx(width(alone[metric]))
    assert width(copied.accuracy) > 2 * width(metrics(lines * 9).accuracy)


def test_all_right_still_leaves_doubt():
    assert metrics(repeated(0.9, 10, 0)).accuracy.interval == approx((0.7225, 1), abs=1e-4)


def test_the_threshold_is_the_lowest_that_meets_the_target_and_is_checked_elsewhere():
    # Accuracy dips under the target at 0.95, and is back on it at 0.876.
    fitting = repeated(0.99, 10, 0) + repeated(0.95, 0, 2) + repeated(0.876, 8, 0)
    fitting += repeated(0.874, 2, 3)
    held_out = repeated(0.9, 3, 1) + repeated(0.6, 6, 0)
    threshold = Threshold.meeting(0.9, forecasts(fitting), forecasts(held_out))
    assert 0.874 < threshold.confidence <= 0.876
    assert len(str(threshold.confidence)) == 5
    assert (threshold.fitting, threshold.held_out) == (
        Rate(hits=18, count=20),
        Rate(hits=3, count=4),
    )
    assert threshold.coverage == 0.4


@pytest.mark.parametrize(
    ("lines", "confidence"),
    [
        (repeated(0.9, 20, 10), None),
        (repeated(0.99, 9, 0) + repeated(0.6, 5, 5), None),
        (repeated(0.7, 19, 1), 0),
        (repeated(0.99999995, 10, 0) + repeated(0.9999991, 0, 5), 0.9999999),
    ],
)
def test_thresholds_at_the_edges(lines, confidence):
    threshold = Threshold.meeting(0.95, forecasts(lines), forecasts(lines))
    assert (threshold and threshold.confidence) == confidence


def test_the_split_keeps_cases_together_and_follows_only_the_seed():
    lines = [
        line | {"case": n // 3, "kind": ("tool", "enum")[n % 2]}
        for n, line in enumerate(overconfident(120, 2))
    ]

    def sides(lines, seed):
        parts = run_of(lines, seed=seed, fit_share=0.25).split().values()
        return {d.case for p in parts for d in p.fitting}, {
            d.case for p in parts for d in p.held_out
        }

    fitting, held_out = sides(lines, 0)
    assert (len(fitting), len(held_out), fitting & held_out) == (10, 30, set())
    assert sides(random.Random(0).sample(lines, 120), 0)[0] == fitting != sides(lines, 1)[0]


def test_held_out_labels_move_neither_the_temperature_nor_the_threshold():
    lines = overconfident(200, 3)
    run = run_of(lines, target_accuracy=0.7)
    held_out = {int(decision.case) for decision in run.split()["tool"].held_out}
    spoilt = [line | {"label": "a"} if n in held_out else line for n, line in enumerate(lines)]
    other = run_of(spoilt, target_accuracy=0.7)
    run.analyse()
    other.analyse()
    ours, theirs = run.findings["tool"], other.findings["tool"]
    assert ours.temperature == theirs.temperature
    assert ours.after.threshold.confidence == theirs.after.threshold.confidence
    assert ours.after.metrics.accuracy.value > theirs.after.metrics.accuracy.value
