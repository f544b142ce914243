"""vLLM's metrics, from the loggers of several replicas to one page."""

import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from serve.deploy.metrics.engine_totals import Snapshots
from serve.deploy.metrics.totals import SILENCE_S, Totals
from tests.support.vllm_metrics import stat_logger, step

ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
LATENCY = "vllm:inter_token_latency_seconds"


class Fleet:
    def __init__(self):
        self.now = 0
        self.totals = Totals(lambda: self.now)

    def start(self, model="m"):
        self.logger = stat_logger()
        self.snapshots = Snapshots(self.logger.families, model)

    def report(self, source, **stats):
        if stats:
            step(self.logger, **stats)
        self.totals.engines.add(self.snapshots(), source)

    def samples(self):
        families = text_string_to_metric_families(self.totals.render().decode())
        return [s for family in families for s in family.samples if s.name.startswith("vllm:")]

    def values(self, name, **labels):
        fitting = (s for s in self.samples() if labels.items() <= s.labels.items())
        return [sample.value for sample in fitting if sample.name == name]


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.start()
    fleet.report("a", running=3, cache=0.25, accepted=1, latency=0.02)
    fleet.start()
    fleet.report("b", running=4, cache=0.75, accepted=2, latency=0.3)
    return fleet


def test_counts_and_requests_add_up_and_cache_use_is_the_mean(fleet):
    assert fleet.values(ACCEPTED) == [3]
    assert fleet.values(f"{LATENCY}_bucket", le="0.1") == [1]
    assert fleet.values(f"{LATENCY}_count") == [2]
    assert fleet.values("vllm:num_requests_running") == [7]
    assert fleet.values("vllm:kv_cache_usage_perc") == [0.5]
    assert fleet.values("vllm:cache_config_info") == [1]


def test_counts_outlive_a_replica_and_gauges_do_not(fleet):
    fleet.now += SILENCE_S + 1
    fleet.report("b", running=1, cache=0.125, accepted=4)
    assert fleet.values(ACCEPTED) == [7]
    assert fleet.values("vllm:num_requests_running") == [1]
    assert fleet.values("vllm:kv_cache_usage_perc") == [0.125]


def test_an_idle_replica_repeats_its_report_and_is_counted_once_even_after_a_silence(fleet):
    assert fleet.snapshots() is fleet.snapshots()
    fleet.now += 100 * SILENCE_S
    fleet.report("b")
    assert (fleet.values(ACCEPTED), fleet.values("vllm:num_requests_running")) == ([3], [4])


def test_models_are_apart_under_their_served_names(fleet):
    fleet.start("other")
    fleet.report("c", accepted=4)
    assert {sample.labels["model_name"] for sample in fleet.samples()} == {"m", "other"}
    assert fleet.values(ACCEPTED, model_name="other") == [4]
    assert not [sample for sample in fleet.samples() if sample.name.endswith("_created")]


def test_the_manual_names_only_metrics_that_vllm_has(fleet):
    page = (Path(__file__).parents[3] / "docs/metrics.md").read_text()
    named = set(re.findall(r"vllm:\w+", page))
    assert named
    assert named <= {sample.name.removesuffix("_bucket") for sample in fleet.samples()}
