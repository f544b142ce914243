"""What one request leaves behind: its counts, and a log line that has no text of the client's."""

import json
import logging
import time
from collections.abc import Iterable
from typing import Any

from grammar_service.metrics import Meter
from serve.deploy.metrics.definitions import ModelMetrics, Outcome
from serve.errors import ApiError
from serve.events import Event, Failed, Overridden, Started
from serve.stream_state import StreamState

logger = logging.getLogger("ray.serve")  # Ray gives this one the replica's file and format.


class ModelStats:
    """The requests of one model, in one ingress."""

    def __init__(self, name: str, meter: Meter, base: "ModelStats | None" = None) -> None:
        """An adapter's load is that of its `base`, whose queue and replicas it shares."""
        self.name = name
        self.meter = meter
        self.metrics = ModelMetrics(name)
        self.queued: set[RequestStats] = base.queued if base else set()
        self.running: set[RequestStats] = base.running if base else set()


class RequestStats:
    def __init__(self, model: ModelStats, stream: StreamState) -> None:
        self._model = model
        self._stream = stream
        self._arrived = time.monotonic()
        self._queue_s: float | None = None
        self._ttft_s: float | None = None
        self._retries = 0
        self._overridden = 0
        model.queued.add(self)

    def observe(self, events: Iterable[Event]) -> None:
        model = self._model
        for event in events:
            if isinstance(event, Started):
                model.queued.discard(self)
                model.running.add(self)
                if self._queue_s is None:
                    self._queue_s = self._age
                    model.meter(model.metrics.queue_time, self._queue_s)
            elif isinstance(event, Overridden):
                self._overridden += 1
                model.meter(model.metrics.overridden[event.outcome], 1)
            elif self._ttft_s is None and not isinstance(event, Failed):
                self._ttft_s = self._age
                model.meter(model.metrics.ttft, self._ttft_s)

    def retry(self, resumes: bool) -> None:
        model, request = self._model, self._stream.request
        self._retries += 1
        model.running.discard(self)
        model.queued.add(self)
        kind = "resume" if resumes else "retry"
        model.meter(model.metrics.retries[kind], 1)
        logger.warning("request=%s model=%s lost its replica: %s", request.id, model.name, kind)

    def close(self) -> dict[str, Any]:
        """Returns the fields of its log line."""
        model, metrics, outcome = self._model, self._model.metrics, self._outcome
        model.queued.discard(self)
        model.running.discard(self)
        model.meter(metrics.outcomes[outcome], 1)
        if outcome not in ("refused", "failed", "cancelled"):
            model.meter(metrics.duration, self._age)
        started = self._stream.started
        usages = [finished.usage for finished in self._stream.finished.values()]
        tokens = {
            "prompt": started.prompt_tokens if started and usages else 0,
            "cached": min((usage.cached_tokens for usage in usages), default=0),
            "chosen": sum(usage.chosen_tokens for usage in usages),
            "forced": sum(usage.forced_tokens for usage in usages),
            "sampled": sum(usage.sampled_tokens for usage in usages),
        }
        for kind, count in tokens.items():
            model.meter(metrics.tokens[kind], count)
        model.meter(metrics.rejections, sum(usage.rejected_tokens for usage in usages))
        return self._log(outcome, tokens)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._arrived

    @property
    def _outcome(self) -> Outcome:
        if error := self._stream.error:
            return "refused" if error.status < 500 else "failed"
        if not self._stream.has_ended:
            return "cancelled"
        closures = [each.closure for each in self._stream.finished.values() if each.closure]
        if any(repair.kind == "dropped" for closure in closures for repair in closure.repairs):
            return "dropped"
        if any(closure.withheld for closure in closures):
            return "withheld"
        if any(closure.repairs or not closure.overrun_tokens for closure in closures):
            return "closed"
        return "finished" if closures else "whole"

    def _log(self, outcome: Outcome, tokens: dict[str, int]) -> dict[str, Any]:
        error = self._stream.error
        times = {"queue_ms": self._queue_s, "ttft_ms": self._ttft_s, "total_ms": self._age}
        fields = {
            "request": self._stream.request.id,
            "model": self._model.name,
            "outcome": outcome,
            **({"status": error.status, "code": error.code} if error else {}),
            "retries": self._retries,
            **({"overridden": self._overridden} if self._overridden else {}),
            **{name: round(1000 * taken) for name, taken in times.items() if taken is not None},
            **tokens,
        }
        if error and error.code == "server_error":  # Others may quote the request.
            fields["error"] = json.dumps(error.message)
        line = " ".join(f"{name}={value}" for name, value in fields.items())
        logger.log(logging.ERROR if outcome == "failed" else logging.INFO, line)
        return fields


def log_refusal(request_id: str, error: ApiError) -> None:
    """For a request that never reached a model. The message may quote it, so it is left out."""
    logger.info(
        "request=%s outcome=refused status=%d code=%s", request_id, error.status, error.code
    )
