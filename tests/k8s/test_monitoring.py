"""The dashboard and the alerts, run by promtool on the series that a deployment really has."""

import json
import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from serve.deploy.metrics.definitions import ModelMetrics
from serve.deploy.metrics.engine_totals import Snapshots
from serve.deploy.metrics.totals import Totals
from tests.k8s.programs import K8S, ROOT, run
from tests.support.vllm_metrics import stat_logger

MONITORING = K8S / "monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
PANELS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
(GROUP,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
RULES = {rule["alert"]: rule for rule in GROUP["rules"]}
TARGET = {"job": "callseal", "service": "callseal-blue"}


def exposed():
    totals = Totals()
    totals.add([(ModelMetrics("granite").replicas, 1)])
    totals.engines.add(Snapshots(stat_logger().families, "granite")(), "a replica")
    families = text_string_to_metric_families(totals.render().decode())
    samples = [(s.name, s.labels | TARGET) for family in families for s in family.samples]
    return [("up", TARGET), *samples]


SERIES = exposed()


def rising(per_minute):
    return f"0+{per_minute}x60"


def level(value):
    return f"{value}x60"


def slow(name, seconds):
    return lambda n, labels: n == name and float(labels["le"]) < seconds


def named(name, **wanted):
    return lambda n, labels: n == name and wanted.items() <= labels.items()


# A series takes the values of the first entry that fits it.
HEALTHY = [
    (named("up"), level(1)),
    (named("callseal_replicas"), level(2)),
    (named("callseal_running_requests"), level(20)),
    (named("callseal_engine_slots"), level(20)),
    (named("callseal_requests_total", outcome="whole"), rising(1000)),
    (named("callseal_requests_total"), rising(5)),
    (named("callseal_http_responses_total", status="200"), rising(1000)),
    (named("callseal_http_responses_total"), rising(5)),
    (named("callseal_tokens_total"), rising(10000)),
    (named("callseal_cursor_rejections_total"), rising(10)),
    (named("callseal_retries_total"), "0x44 30x15"),  # One replica was lost.
    (lambda name, _: name.startswith("vllm:spec_decode"), rising(1000)),
    (lambda name, _: name.endswith("_bucket"), rising(1000)),
    (lambda *_: True, level(0)),
]
FAULTS = {
    "": (lambda *_: False, None),
    "CallsealDown CallsealColourDown": (named("up"), level(0)),
    "CallsealNoReplica": (named("callseal_replicas"), level(0)),
    "CallsealRequestsFailing": (named("callseal_requests_total", outcome="failed"), rising(20)),
    "CallsealOverloaded": (named("callseal_http_responses_total", status="429"), rising(20)),
    "CallsealQueueing": (slow("callseal_queue_seconds_bucket", 2), rising(900)),
    "CallsealSlowFirstToken": (slow("callseal_ttft_seconds_bucket", 10), rising(900)),
    "CallsealReplicasDying": (named("callseal_retries_total", kind="resume"), rising(1)),
    "CallsealSlotsHeld": (named("callseal_running_requests"), level(0)),
    "CallsealCallsCut": (named("callseal_requests_total", outcome="closed"), rising(200)),
    "CallsealCallsWithheld": (named("callseal_requests_total", outcome="withheld"), rising(200)),
    "CallsealValuesOverridden": (named("callseal_overridden_calls_total"), rising(200)),
    "CallsealCursorRejecting": (named("callseal_cursor_rejections_total"), rising(1000)),
    "CallsealGrammarStoreFailing": (named("callseal_grammar_store_errors_total"), rising(1)),
    "CallsealCompilesFailing": (named("callseal_grammar_compile_failures_total"), rising(1)),
}


def evaluate(folder, story, expected):
    """After an hour of the story, each query must give the samples whose labels are listed."""
    series = [
        {
            "series": name + "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}",
            "values": next(values for fits, values in story if fits(name, labels)),
        }
        for name, labels in (SERIES if story else ())
    ]
    checks = [
        {"expr": query, "eval_time": "1h", "exp_samples": [{"labels": s, "value": 1} for s in want]}
        for query, want in expected.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    file = folder / "test.yaml"
    file.write_text(yaml.dump({"rule_files": [str(MONITORING / "alerts.yaml")], "tests": [test]}))
    run("promtool", "test", "rules", file)


def firing(*alerts):
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    return {query: [f'{{alertname="{alert}"}}' for alert in alerts]}


def test_prometheus_accepts_the_scrape_and_the_rules():
    assert f"{len(RULES)} rules found" in run(
        "promtool", "check", "config", MONITORING / "prometheus.yaml"
    )


@pytest.mark.parametrize("alerts", FAULTS)
def test_a_fault_raises_its_own_alerts_and_no_other(alerts, tmp_path):
    evaluate(tmp_path, [FAULTS[alerts], *HEALTHY], firing(*alerts.split()))


def test_no_replica_raises_an_alert_when_only_adapters_have_requests(tmp_path):
    waiting = (named("callseal_queued_requests"), level(3))
    story = [FAULTS["CallsealNoReplica"], waiting, (named("callseal_requests_total"), level(0))]
    evaluate(tmp_path, [*story, *HEALTHY], {'group(ALERTS{alertname="CallsealNoReplica"})': ["{}"]})


def test_having_nothing_to_scrape_raises_an_alert(tmp_path):
    evaluate(tmp_path, [], firing("CallsealDown"))


def test_every_alert_is_tested_and_explained():
    assert set(" ".join(FAULTS).split()) == RULES.keys()
    page = (ROOT / "docs/operations.md").read_text()
    assert set(re.findall(r"`(Callseal[A-Z]\w+)`", page)) == RULES.keys()


def test_every_panel_shows_a_number(tmp_path):
    queries = [
        re.sub(r"\$(service|model)", ".*", panel["expr"]).replace("$__rate_interval", "5m")
        for panel in PANELS
    ]
    evaluate(tmp_path, HEALTHY, {f"group(({query}) >= 0)": ["{}"] for query in queries})


def test_every_metric_label_and_value_that_is_named_exists():
    uses = [panel["expr"] + panel["legendFormat"] for panel in PANELS]
    uses += [rule["expr"] + rule["annotations"]["summary"] for rule in RULES.values()]
    for text in uses:
        selectors = re.findall(r"\b(callseal_\w+|vllm:\w+|up)\b(\{[^{}]*\})?", text)
        groupings = ", ".join(re.findall(r"\b(?:by|on) \((.*?)\)", text))
        shown = " ".join(re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", text))
        assert selectors
        for metric, matchers in selectors:
            series = [labels for name, labels in SERIES if name == metric]
            assert series, text
            assert set(re.findall(r"\w+", f"{groupings} {shown}")) <= series[0].keys(), text
            for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
                known = {labels[label] for labels in series} | {f"${label.removesuffix('_name')}"}
                assert set(values.split("|")) <= known, text
