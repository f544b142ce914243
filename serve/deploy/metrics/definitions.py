"""Every metric of a deployment. No label takes its value from a client."""

from typing import Literal, get_args

from grammar_service import metrics as grammar
from grammar_service.metrics import Metric
from serve.events import OverrideOutcome

Outcome = Literal[
    "whole", "finished", "closed", "withheld", "dropped", "refused", "failed", "cancelled"
]

BUCKETS_S = (
    *(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10),
    *(20, 30, 60, 120, 300, 600),
)


def _by(name: str, text: str, label: str, *values: str, model: str | None) -> dict[str, Metric]:
    return {value: Metric(name, text, (label, value), model=model) for value in values}


INGRESS_CPU, REPLICA_CPU = _by(
    "callseal_process_cpu_seconds",
    "CPU time of Callseal's own processes, as of their last reply. Engines are left out.",
    *("role", "ingress", "replica"),
    model=None,
).values()

_RESPONSES = _by(
    "callseal_http_responses",
    "Responses on the API's routes.",
    "status",
    *("200", "400", "401", "404", "408", "413", "422", "429", "500", "503", "504", "other"),
    model=None,
)

SHARED = (*grammar.ALL, INGRESS_CPU, REPLICA_CPU, *_RESPONSES.values())


def responses(status: int) -> Metric:
    return _RESPONSES.get(str(status), _RESPONSES["other"])


class ModelMetrics:
    def __init__(self, model: str) -> None:
        def seconds(name: str, text: str) -> Metric:
            return Metric(f"callseal_{name}_seconds", text, histogram=True, model=model)

        def level(name: str, text: str) -> Metric:
            return Metric(f"callseal_{name}", text, gauge=True, model=model)

        self.outcomes = _by(
            "callseal_requests",
            "Requests for a reply, by how they ended.",
            *("outcome", *get_args(Outcome)),
            model=model,
        )
        self.tokens = _by(
            "callseal_tokens",
            "Tokens of finished replies.",
            *("kind", "prompt", "cached", "chosen", "forced", "sampled"),
            model=model,
        )
        self.retries = _by(
            "callseal_retries",
            "Requests that went to another replica because theirs was lost.",
            *("kind", "retry", "resume"),
            model=model,
        )
        self.overridden = _by(
            "callseal_overridden_calls",
            "Calls and formatted answers whose schema forbade a value that the model wanted.",
            *("outcome", *get_args(OverrideOutcome)),
            model=model,
        )
        self.rejections = Metric(
            "callseal_cursor_rejections", "Sampled tokens that the cursor refused.", model=model
        )
        self.ttft = seconds("ttft", "Time to a reply's first output.")
        self.duration = seconds("request", "Time to the end of a reply that was delivered.")
        self.queue_time = seconds("queue", "Time until a replica had accepted a request.")
        self.queued = level("queued_requests", "Requests that no replica has accepted yet.")
        self.running = level("running_requests", "Requests that replicas are answering.")
        self.slots = level("engine_slots", "Sequences that engines hold, decoding or waiting.")
        self.replicas = level("replicas", "Replicas with a live engine.")

    @property
    def all(self) -> list[Metric]:
        groups = (
            each.values() if isinstance(each, dict) else [each] for each in vars(self).values()
        )
        return [metric for group in groups for metric in group]
