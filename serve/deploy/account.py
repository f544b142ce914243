"""What one request leaves behind: its counts, and a log line that has no text of the client's."""

import json
import logging
import time
from collections.abc import Iterable
from typing import Any

from grammar_service.metrics import Meter
from serve.deploy.catalog import ModelMetrics, Outcome
from serve.errors import ApiError
from serve.events import Event, Failed, Finished, Overridden, Started
from serve.request import Request

logger = logging.getLogger("ray.serve")  # Ray gives this one the replica's file and format.


class Books:
    """The accounts of one model, in one ingress."""

    def __init__(self, model: str, meter: Meter, base: "Books | None" = None) -> None:
        """An adapter's load is that of its `base`, whose queue and replicas it shares."""
        self.model = model
        self.meter = meter
        self.metrics = ModelMetrics(model)
        self.queued: set[Account] = base.queued if base else set()
        self.running: set[Account] = base.running if base else set()


class Account:
    def __init__(self, books: Books, request: Request) -> None:
        self._books = books
        self._id = request.id
        self._choices = request.choices
        self._arrived = time.monotonic()
        self._queue_s: float | None = None
        self._ttft_s: float | None = None
        self._prompt_tokens = 0
        self._retries = 0
        self._overridden = 0
        self._finished: dict[int, Finished] = {}
        self._error: ApiError | None = None
        books.queued.add(self)

    def observe(self, events: Iterable[Event]) -> None:
        books = self._books
        for event in events:
            if isinstance(event, Failed):
                self._error = event.error
            elif isinstance(event, Started):
                self._prompt_tokens = event.prompt_tokens
                books.queued.discard(self)
                books.running.add(self)
                if self._queue_s is None:
                    self._queue_s = self._age
                    books.meter(books.metrics.queue_time, self._queue_s)
            elif isinstance(event, Overridden):
                self._overridden += 1
                books.meter(books.metrics.overridden[event.outcome], 1)
            elif self._ttft_s is None:
                self._ttft_s = self._age
                books.meter(books.metrics.ttft, self._ttft_s)
            if isinstance(event, Finished):
                self._finished[event.choice] = event

    @property
    def has_ended(self) -> bool:
        return self._error is not None or len(self._finished) == self._choices

    def retry(self, resumes: bool) -> None:
        books = self._books
        self._retries += 1
        if not resumes:
            self._finished.clear()
        books.running.discard(self)
        books.queued.add(self)
        kind = "resume" if resumes else "retry"
        books.meter(books.metrics.retries[kind], 1)
        logger.warning("request=%s model=%s lost its replica: %s", self._id, books.model, kind)

    def close(self) -> dict[str, Any]:
        """Returns the fields of its log line."""
        books, metrics, outcome = self._books, self._books.metrics, self._outcome
        books.queued.discard(self)
        books.running.discard(self)
        books.meter(metrics.outcomes[outcome], 1)
        if outcome not in ("refused", "failed", "cancelled"):
            books.meter(metrics.duration, self._age)
        usages = [finished.usage for finished in self._finished.values()]
        tokens = {
            "prompt": self._prompt_tokens if usages else 0,
            "cached": min((usage.cached_tokens for usage in usages), default=0),
            "chosen": sum(usage.chosen_tokens for usage in usages),
            "forced": sum(usage.forced_tokens for usage in usages),
            "sampled": sum(usage.sampled_tokens for usage in usages),
        }
        for kind, count in tokens.items():
            books.meter(metrics.tokens[kind], count)
        books.meter(metrics.rejections, sum(usage.rejected_tokens for usage in usages))
        return self._log(outcome, tokens)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._arrived

    @property
    def _outcome(self) -> Outcome:
        if self._error:
            return "refused" if self._error.status < 500 else "failed"
        if not self.has_ended:
            return "cancelled"
        closures = [each.closure for each in self._finished.values() if each.closure]
        if any(repair.kind == "dropped" for closure in closures for repair in closure.repairs):
            return "dropped"
        if any(closure.withheld for closure in closures):
            return "withheld"
        if any(closure.repairs or not closure.overrun_tokens for closure in closures):
            return "closed"
        return "finished" if closures else "whole"

    def _log(self, outcome: Outcome, tokens: dict[str, int]) -> dict[str, Any]:
        times = {"queue_ms": self._queue_s, "ttft_ms": self._ttft_s, "total_ms": self._age}
        fields = {
            "request": self._id,
            "model": self._books.model,
            "outcome": outcome,
            **({"status": self._error.status, "code": self._error.code} if self._error else {}),
            "retries": self._retries,
            **({"overridden": self._overridden} if self._overridden else {}),
            **{name: round(1000 * taken) for name, taken in times.items() if taken is not None},
            **tokens,
        }
        if self._error and self._error.code == "server_error":  # Others may quote the request.
            fields["error"] = json.dumps(self._error.message)
        line = " ".join(f"{name}={value}" for name, value in fields.items())
        logger.log(logging.ERROR if outcome == "failed" else logging.INFO, line)
        return fields


def log_refusal(request_id: str, error: ApiError) -> None:
    """For a request that never reached a model. The message may quote it, so it is left out."""
    logger.info(
        "request=%s outcome=refused status=%d code=%s", request_id, error.status, error.code
    )
