import pytest

from loadtest.client.reply import Usage
from loadtest.speed.figures import figures_of, ratios
from loadtest.speed.records import Measurement, Sample, SpeedRun


def calls(seconds, wall, scenario="calls", **fields):
    samples = [Sample(id=str(n), seconds=each, **fields) for n, each in enumerate(seconds)]
    measurement = Measurement(scenario=scenario, name=scenario, samples=samples, seconds=wall)
    measurement.figures = figures_of(measurement)
    return measurement


def server(label, measurement, is_callseal=False):
    return SpeedRun.model_construct(
        label=label, measurements=[measurement], is_callseal=is_callseal
    )


def test_throughput_is_answered_calls_over_the_wall_time():
    measurement = calls([1, 2, 3, 6], wall=4, calls=2)
    measurement.samples.append(Sample(id="refused", seconds=0.001, error="HTTP 429"))
    assert figures_of(measurement) == {
        "time per call, median": 1.25,
        "time per call, p99": 3,
        "calls per second": 2,
    }


def test_an_unfinished_loop_has_no_throughput():
    assert "calls per second" not in calls([1, 2], wall=None).figures


def test_time_per_token_leaves_out_the_first():
    chat = calls([3], 3, "chat", first_output=1, usage=Usage(completion_tokens=9))
    assert chat.figures["time per token, median"] == 0.25


def test_the_p99_pause_is_over_the_pauses_of_all_streams():
    overload = calls([1, 1], 1, "overload", pauses=[n / 100 for n in range(1, 101)])
    assert overload.figures["pause in a stream, p99"] == 0.99


def test_the_fastest_peer_is_chosen_for_each_figure_and_is_never_callseal():
    times = [1, 2, 4, 8, 16]
    others = [
        server("quick", calls([2 * t for t in times], wall=40)),
        server("wide", calls([3 * t for t in times], wall=20)),
        server("earlier", calls(times, wall=1), is_callseal=True),
    ]
    fastest = {r.figure: r for r in ratios(server("ours", calls(times, 10)), others) if r.fastest}

    time, throughput = fastest["time per call, median"], fastest["calls per second"]
    assert (time.peer, time.ratio, time.interval) == ("quick", 0.5, (0.5, 0.5))
    assert (throughput.peer, throughput.ratio) == ("wide", pytest.approx(2))


def test_other_requests_are_not_resampled_as_pairs():
    ours, theirs = calls([1, 2, 4, 8, 16], 1), calls([2, 4, 8, 16, 32, 8], 1)
    low, high = next(ratios(server("ours", ours), [server("peer", theirs)])).interval
    assert low < 0.5 < high
