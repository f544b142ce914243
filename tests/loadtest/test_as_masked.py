"""Benchmarks of validity or time have Callseal deliver masked values, as its peers do."""

import pytest

from tests.loadtest.closing_endpoint import ClosingEndpoint, choice


@pytest.fixture
def mock():
    with ClosingEndpoint() as endpoint:
        endpoint.answer = lambda body: choice(("get_weather", {"city": "Lisbon"}))
        yield endpoint


@pytest.mark.parametrize(
    ("unknown", "sent"), [({}, "force"), ({"on_override": "force"}, None)], ids=["new", "old"]
)
@pytest.mark.parametrize(
    "command",
    [
        "calls --limit=1",
        "joint --limit=1",
        "calibrate --kinds=call --limit=1",
        "speed --limit=1 --scenarios=calls --concurrency=1 --requests=1",
    ],
)
def test_force_is_sent_to_a_callseal_that_knows_it(mock, bench, command, unknown, sent):
    mock.unknown = unknown
    bench(*command.split())
    assert {body.get("on_override") for body in mock.requests if "tools" in body} == {sent}
