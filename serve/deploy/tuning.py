"""Ray Serve's own settings, where its defaults spend CPU that Callseal has no use for.

Its gRPC transport is cheaper still, but takes minutes to notice that a replica's node is gone."""

EVERY_PROCESS = {"RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000"}

# Our code does not block its event loop, and each chunk would cross two more threads.
DEPLOYMENTS = EVERY_PROCESS | {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
}

# On one machine, an idle controller takes its time from the model.
LOCAL = EVERY_PROCESS | {"RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5"}
