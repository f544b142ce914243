import json

import pytest

from loadtest.client.reply import Call, Piece
from loadtest.grading.scoring import are_correct
from loadtest.grading.validity import calls_fault
from loadtest.stats import Rate, Spread


def call(arguments, name="f"):
    return Call(
        name, [Piece(0, arguments if isinstance(arguments, str) else json.dumps(arguments))]
    )


@pytest.mark.parametrize(
    ("accepted", "given", "correct"),
    [
        ({"a": ["New York, NY"]}, {"a": "new-york ny"}, True),
        ({"a": ["New York"]}, {"a": "York"}, False),
        ({"a": [1], "b": ["", 2]}, {"a": 1.0}, True),
        ({"a": [1], "b": [2]}, {"a": 1}, False),
        ({"a": [1]}, {"a": 1, "b": 2}, False),
        ({"a": [1]}, {"a": True}, False),
        ({"a": [1]}, {"a": "1"}, False),
        ({"a": [["x", "y"]]}, {"a": ["X", "Y"]}, True),
        ({"a": [["x", "y"]]}, {"a": ["y", "x"]}, False),
        ({"a": [["x", "y"]]}, {"a": ["x"]}, False),
        ({"a": [{"min": [1, 2], "max": [""]}]}, {"a": {"min": 2}}, True),
        ({"a": [[{"id": [7]}]]}, {"a": [{"id": 8}]}, False),
        ({"a": [1]}, '{"a": 1', False),
    ],
)
def test_arguments_are_compared_with_their_accepted_values(accepted, given, correct):
    assert are_correct([call(given)], [{"f": accepted}]) == correct


def test_calls_pair_off_with_their_labels_in_any_order():
    expected = [{"f": {"a": [1, 2]}}, {"f": {"a": [1]}}]
    assert are_correct([call({"a": 1}), call({"a": 2})], expected)
    assert not are_correct([call({"a": 2}), call({"a": 2})], expected)
    assert not are_correct([call({"a": 1}), call({"a": 2}, "g")], expected)
    assert not are_correct([call({"a": 1})], expected)


def test_where_no_call_is_expected_only_none_is_right():
    assert are_correct([], [])
    assert not are_correct([call({})], [])


@pytest.mark.parametrize(
    ("made", "fault"),
    [
        (call({"n": "1"}), "does not fit"),
        (call('{"n": NaN}'), "is not JSON"),
        (call(""), "is not JSON"),
        (call({}, "g"), 'no tool is named "g"'),
    ],
)
def test_a_call_that_could_not_be_run_is_not_valid(made, fault):
    tools = [{"function": {"name": "f", "parameters": {"properties": {"n": {"type": "number"}}}}}]
    assert calls_fault([call({"n": 1})], tools) is None
    assert fault in calls_fault([call({"n": 1}), made], tools)


def test_summaries_match_textbook_values():
    assert Spread.of([*range(101), None]) == Spread(count=101, median=50, mean=50, p95=95)
    assert Spread.of([None]) is None
    assert Rate(hits=8, count=10).interval() == pytest.approx((0.490, 0.943), abs=1e-3)


def test_an_accent_is_the_same_however_it_is_stored():
    call = Call("go", [Piece(0.0, '{"city": "Malm\\u00f6"}')])
    assert are_correct([call], [{"go": {"city": ["Malmo\u0308"]}}])
    assert not are_correct([call], [{"go": {"city": ["Malmo"]}}])
