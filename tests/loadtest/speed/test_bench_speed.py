import json
import threading
from os.path import commonprefix
from pathlib import Path

import pytest

from loadtest.client.endpoint import Endpoint
from tests.loadtest.mock_endpoint import Answer

LISBON = [("get_weather", '{"city": "Lisbon", "unit": "celsius"}')]


class PrefixCache:
    """Always asks for Lisbon's weather. A character is a token, and a salt parts the cache."""

    def __init__(self):
        self.seen = []

    def __call__(self, body):
        *system, user = (message["content"] for message in body["messages"])
        prompt = f"{body.get('cache_salt')}{system}{body.get('tools')}{user}"
        shared = (commonprefix([prompt, seen]) for seen in list(self.seen))  # noqa: RUF071
        cached = max(map(len, shared), default=0)
        self.seen.append(prompt)
        usage = {
            "prompt_tokens": len(prompt),
            "completion_tokens": 5,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        return Answer(LISBON, usage=usage) if "tools" in body else Answer([], "Once", usage)


@pytest.fixture
def speed(mock, bench):
    mock.answer = PrefixCache()

    def run(scenarios, *flags):
        sizes = ["--limit", 2, "--requests", 4, "--rounds", 2, "--concurrency", 1]
        return bench("speed", "--scenarios", scenarios, "--json", "run.json", *sizes, *flags)

    return run


def measurements(path="run.json"):
    return {m["name"]: m for m in json.loads(Path(path).read_text())["measurements"]}


def test_a_timed_call_finds_its_prompt_cached_and_never_its_own_reply(speed):
    for _ in range(2):
        assert speed("calls", "--concurrency", "1,3").exit_code == 0
        alone, together = measurements().values()
        assert (len(alone["samples"]), len(together["samples"])) == (4, 6)
        for sample in alone["samples"] + together["samples"]:
            usage = sample["usage"]
            assert usage["prompt_tokens"] - usage["cached_tokens"] == len("a a a)")
    assert [(s["valid"], s["correct"]) for s in alone["samples"][:2]] == [
        (True, True),
        (True, False),
    ]


def test_overload_keeps_four_times_the_slots_in_flight(mock, speed):
    full = threading.Barrier(8, timeout=20)

    def answer(body):
        if body.get("stream"):
            full.wait()
        return Answer(LISBON)

    mock.answer = answer
    assert speed("overload", "--max-num-seqs", 2).exit_code == 0
    overload = measurements()["overload"]
    assert [sample["error"] for sample in overload["samples"]] == [None] * 16
    assert {"calls per second", "pause in a stream, p99"} <= overload["figures"].keys()


def test_every_scenario_is_reported_beside_an_earlier_run(mock, speed):
    everything = "long,calls,chat,overload,overhead"
    sizes = ["--long-prompts", 2, "--long-tokens", 300, "--chat-requests", 4]
    speed(everything, *sizes, "--json", "peer.json")
    mock.requests.clear()
    result = speed(everything, *sizes, "--against", "peer.json", "--html", "run.html")

    assert result.exit_code == 0
    assert "overload: skipped; give the server's limit" in result.stdout
    assert "has no callseal_process_cpu_seconds_total" in result.stdout
    ratios = json.loads(Path("run.json").read_text())["ratios"]
    compared = {ratio["measurement"] for ratio in ratios if ratio["interval"]}
    assert compared == {"calls, 1 at once", "plain chat", "calls beside long prompts"}
    long = [t for r in mock.requests if len((t := r["messages"][-1]["content"]).split()) > 300]
    assert len(long) == 2
    assert len(commonprefix(long)) < 20  # noqa: RUF071
    assert Path("run.html").read_text().count("data:image/svg+xml") == 3


class CpuCounter(PrefixCache):
    """As in the server, CPU that was used at any time is counted when the next reply ends."""

    def __init__(self):
        super().__init__()
        self.ingress = self.replica = 0
        self.uncounted = 60

    def __call__(self, body):
        self.ingress += 0.002 + self.uncounted
        self.replica += 0.005
        self.uncounted = 0
        return super().__call__(body)

    def scrape(self):
        self.uncounted += 0.01
        return (
            f'callseal_process_cpu_seconds_total{{role="ingress"}} {self.ingress:.12e}\n'
            f'callseal_process_cpu_seconds_total{{role="replica"}} {self.replica}\n'
        )


@pytest.fixture
def counter(mock, speed, monkeypatch):
    mock.answer = counter = CpuCounter()
    monkeypatch.setattr(Endpoint, "metrics", lambda self: counter.scrape())
    monkeypatch.setattr("loadtest.speed.probes._METRICS_DELAY_S", 0)
    return counter


def test_own_cpu_is_of_back_to_back_calls_at_both_prompt_lengths(mock, speed, counter):
    assert speed("overhead", "--overhead-requests", 20, "--limit", 1).exit_code == 0

    usual, longer = measurements().values()
    for measurement in (usual, longer):
        assert len(measurement["samples"]) == 20
        # Ten calls share the cost of one scrape, and none of what came before them.
        assert list(measurement["figures"].values())[:3] == pytest.approx([8, 3, 5])
    padding = mock.requests[-1]["messages"][0]["content"].split()
    assert len(padding) - 3 == 9 * usual["samples"][0]["usage"]["prompt_tokens"]


def test_a_counter_that_stands_still_is_not_a_cost_of_nothing(speed, counter):
    stale = counter.scrape()
    counter.scrape = lambda: stale
    result = speed("overhead")
    assert result.exit_code == 1
    assert "did not rise" in result.stderr


def test_quick_replies_without_a_call_are_warned_of(mock, speed):
    mock.answer = lambda body: Answer(content="No.")
    result = speed("calls", "--tool-choice", "auto")
    assert "without a valid call, which are timed as calls all the same: 4" in result.stdout


def test_a_scenario_that_fails_leaves_the_others_results(mock, speed):
    mock.answer = lambda body: (
        Answer([], "too long", status=400) if len(str(body)) > 5000 else Answer(LISBON)
    )
    result = speed("calls,long")
    assert result.exit_code == 1
    assert "too long; lower --long-tokens" in result.stderr
    assert len(measurements()["calls, 1 at once"]["samples"]) == 4


def test_a_server_that_refuses_the_salt_is_measured_without_it(mock, speed):
    mock.answer = lambda body: Answer(LISBON, status=400 if "cache_salt" in body else 200)
    result = speed("calls")
    assert result.exit_code == 0
    assert "refuses cache_salt" in result.stdout


def test_unequal_caching_is_warned_of(mock, speed):
    speed("calls", "--json", "peer.json")
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}}
    mock.answer = lambda body: Answer(LISBON, usage=usage)
    result = speed("calls", "--against", "peer.json")
    assert "of the prompt was cached, and 0.0% in run" in result.stdout
    assert "these times include the prefill" in result.stdout


def test_a_run_without_one_answer_leaves_an_earlier_file_alone(mock, speed):
    Path("run.json").write_text("earlier")
    mock.answer = lambda body: Answer([], "no such model", status=404)
    result = speed("calls,chat")
    assert result.exit_code == 1
    assert "no such model" in result.stderr
    assert Path("run.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--scenarios", "cals"], "--scenarios 'cals'"),
        (["--concurrency", "1,0"], "--concurrency '0'"),
        (["--launch", "m"], "give either --url"),
        (["--", "--enforce-eager"], "need --launch"),
        (["--cases", "run.json"], "run.json is an input"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(mock, speed, flags, message):
    result = speed("calls", *flags)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not mock.requests
