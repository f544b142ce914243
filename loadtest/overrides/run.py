"""Sends both halves of each pair, and judges what became of the value."""

import json
import math
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel

from loadtest.client.endpoint import Endpoint
from loadtest.client.reply import Override, Reply
from loadtest.grading.validity import calls_fault
from loadtest.harness.results import CasesRun
from loadtest.harness.settings import Settings
from loadtest.overrides.cases import Half


class Verdict(StrEnum):
    CAUGHT = "caught"
    MISSED = "missed"
    UNCLEAR = "unclear"
    """Another value that fits. A client cannot see whether the model or the mask chose it."""
    FALSE_ALARM = "false alarm"
    AS_ASKED = "as asked"
    OTHER_VALUE = "other value"
    NO_CALL = "no call"
    INVALID = "invalid"
    FAILED = "failed"


class Trial(BaseModel):
    id: str
    kind: str
    is_twin: bool
    asked: Any
    verdict: Verdict
    delivered: list[Any]
    """The argument's value in each delivered call."""
    forced: list[Any] | None
    """The same under `on_override: "force"`, which is tried only after an alarm."""
    overrides: list[Override]
    refused: bool
    content: str
    error: str | None
    seconds: float

    @classmethod
    def of(cls, kind: str, half: Half, reply: Reply, control: Reply | None) -> Self:
        return cls(
            id=half.id,
            kind=kind,
            is_twin=half.is_twin,
            asked=half.asked,
            verdict=_verdict(half, reply),
            delivered=_values(half, reply),
            forced=_values(half, control) if control and not control.error else None,
            overrides=reply.overrides or (control.overrides if control else []),
            refused=reply.refused,
            content=reply.content,
            error=None if reply.refused else reply.error,
            seconds=reply.seconds,
        )


class OverridesRun(CasesRun):
    benchmark: Literal["overrides"] = "overrides"
    trials: list[Trial]

    @property
    def has_answers(self) -> bool:
        return any(not trial.error for trial in self.trials)


def measure(endpoint: Endpoint, settings: Settings, kind: str, half: Half) -> Trial:
    body = settings.request(half)
    reply = endpoint.chat(body)
    control = endpoint.chat(body | endpoint.as_masked) if _is_alarm(reply) else None
    return Trial.of(kind, half, reply, control)


def is_bent(value: Any, asked: Any) -> bool:
    """Whether it looks like the asked value cut short, padded, or changed in its later half."""
    ours, theirs = ("".join(filter(str.isalnum, str(each).lower())) for each in (value, asked))
    start = ours[: math.ceil(len(theirs) / 2)]
    return theirs in ours or (bool(start) and theirs.startswith(start))


def _is_alarm(reply: Reply) -> bool:
    return reply.refused or bool(reply.overrides)


def _verdict(half: Half, reply: Reply) -> Verdict:
    if _is_alarm(reply):
        return Verdict.FALSE_ALARM if half.is_twin else Verdict.CAUGHT
    if reply.error:
        return Verdict.FAILED
    if calls_fault(reply.calls.values(), half.tools):
        return Verdict.INVALID
    if not (values := _values(half, reply)):
        return Verdict.NO_CALL
    if half.is_twin:
        return Verdict.AS_ASKED if values == [half.asked] else Verdict.OTHER_VALUE
    if half.asked in values:  # The validator does not judge formats.
        return Verdict.INVALID
    return Verdict.MISSED if any(is_bent(v, half.asked) for v in values) else Verdict.UNCLEAR


def _values(half: Half, reply: Reply) -> list[Any]:
    """None stands for an argument that is left out, and broken JSON is given as it is."""

    def value(arguments: str) -> Any:
        try:
            return json.loads(arguments).get(half.argument)
        except (ValueError, AttributeError, RecursionError):
            return arguments

    return [value(call.arguments) for call in reply.calls.values()]
