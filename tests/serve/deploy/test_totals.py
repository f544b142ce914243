import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from grammar_service.metrics import Metric
from serve.deploy.metrics import definitions
from serve.deploy.metrics.totals import SILENCE_S, Totals

METRICS = definitions.ModelMetrics('a "model"')
FAMILIES = {metric.name: metric for metric in (*definitions.SHARED, *METRICS.all)}


def exposed_names():
    """The names that a Prometheus query can use."""

    def suffixes(metric):
        if metric.histogram:
            return ("_bucket", "_count", "_sum")
        return ("",) if metric.gauge else ("_total",)

    return {name + suffix for name, metric in FAMILIES.items() for suffix in suffixes(metric)}


def samples(totals):
    families = text_string_to_metric_families(totals.render().decode())
    return [sample for family in families for sample in family.samples]


def value(totals, name, **labels):
    (found,) = [s for s in samples(totals) if s.name == name and labels.items() <= s.labels.items()]
    return found.value


def test_every_series_of_a_model_exists_once_the_model_is_heard_of():
    totals = Totals()
    totals.add([(METRICS.replicas, 0), (Metric("callseal_of_a_later_release", ""), 1)])
    assert {sample.name for sample in samples(totals)} == exposed_names()
    assert value(totals, "callseal_requests_total", model='a "model"', outcome="failed") == 0


def test_an_adapter_has_counts_and_no_gauge_that_would_say_that_it_has_no_replica():
    totals = Totals()
    totals.add([(METRICS.rejections, 0)])
    gauges = {metric.name for metric in METRICS.all if metric.gauge}
    assert {sample.name for sample in samples(totals)} == exposed_names() - gauges
    totals.add([(METRICS.replicas, 1), (METRICS.rejections, 2)])
    assert value(totals, "callseal_replicas") == 1


def test_counts_stay_and_gauges_go_with_their_process():
    now = [0]
    totals = Totals(lambda: now[0])
    for source, slots in ("a", 9), ("b", 2), ("a", 3):
        totals.add([(METRICS.slots, slots), (METRICS.rejections, 1)], source)
    assert value(totals, "callseal_engine_slots") == 5
    now[0] += SILENCE_S + 1
    totals.add([(METRICS.slots, 2)], "b")
    assert value(totals, "callseal_engine_slots") == 2
    assert value(totals, "callseal_cursor_rejections_total") == 3


def test_the_manual_names_every_metric_and_label_value_and_no_other_metric():
    page = (Path(__file__).parents[3] / "docs/metrics.md").read_text()
    rows = dict(re.findall(r"^\| `(callseal_\w+?)(?:_total)?` \|(.*)", page, re.M))
    assert rows.keys() == FAMILIES.keys()
    for metric in (*definitions.SHARED, *METRICS.all):
        for word in (*metric.labels, *(metric.label or ())):
            assert f"`{word}`" in rows[metric.name], (metric.name, word)
    assert set(re.findall(r"callseal_\w+", page)) <= {
        *exposed_names(),
        *FAMILIES,
    }
