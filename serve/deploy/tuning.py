"""Settings of Ray and of Python, where the defaults spend CPU that Callseal has no use for."""

import gc
import sys

EVERY_PROCESS = {"RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000"}

# Our code does not block its event loop, and each chunk would cross two more threads.
DEPLOYMENTS = EVERY_PROCESS | {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
}

# An idle controller takes its time from the model, or from the head's other work.
EVERY_NODE = EVERY_PROCESS | {"RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5"}

# With one node and no dashboard, nobody reads these reports.
LOCAL = EVERY_NODE | {
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_gcs_pull_resource_loads_period_milliseconds": "10000",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
}


def collect_garbage_less_often() -> None:
    """At the default of 700 objects, each request's are scanned and promoted while it runs."""
    gc.set_threshold(20_000)


def shorten_pauses() -> None:
    """Call it once all is loaded: a full collection would stop every stream to scan all that."""
    gc.collect()
    gc.freeze()
    # Beside a busy thread, the event loop waits this long for the interpreter at each system call.
    sys.setswitchinterval(0.001)
