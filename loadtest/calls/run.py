"""Sends labelled cases one at a time and records what each came to."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, computed_field

from loadtest.cases import Case
from loadtest.endpoint import Endpoint
from loadtest.reply import Usage
from loadtest.results import Run
from loadtest.scoring import are_correct
from loadtest.stats import Rate, Spread, share
from loadtest.validity import calls_fault


class Settings(BaseModel, frozen=True):
    tool_choice: Literal["required", "auto"]
    max_tokens: int


class Outcome(BaseModel):
    id: str
    calls: list[tuple[str, str]]
    """Each call's name, and its arguments as the server wrote them."""
    content: str
    finish_reason: str | None
    fault: str | None
    """Why the reply is not valid."""
    correct: bool
    seconds_per_call: float | None
    """None if the request failed, since a quick refusal is not a quick call."""
    usage: Usage

    @property
    def failed(self) -> bool:
        return self.seconds_per_call is None


class Summary(BaseModel):
    valid: Rate
    correct: Rate
    seconds_per_call: Spread | None
    completion_tokens: Spread | None
    share_not_forced: float | None
    share_sampled: float | None
    share_of_prompt_cached: float | None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        usages = [outcome.usage for outcome in outcomes]
        forced = share((u.forced_tokens, u.completion_tokens) for u in usages)
        return cls(
            valid=Rate.of(outcome.fault is None for outcome in outcomes),
            correct=Rate.of(outcome.correct for outcome in outcomes),
            seconds_per_call=Spread.of(outcome.seconds_per_call for outcome in outcomes),
            completion_tokens=Spread.of(u.completion_tokens for u in usages),
            share_not_forced=None if forced is None else 1 - forced,
            share_sampled=share((u.sampled_tokens, u.completion_tokens) for u in usages),
            share_of_prompt_cached=share((u.cached_tokens, u.prompt_tokens) for u in usages),
        )


class CallsRun(Run):
    benchmark: Literal["calls"] = "calls"
    settings: Settings
    outcomes: list[Outcome]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        return Summary.of(self.outcomes)


def measure(endpoint: Endpoint, case: Case, settings: Settings) -> Outcome:
    body = {
        "messages": case.messages,
        "tools": case.tools,
        "tool_choice": settings.tool_choice,
        "temperature": 0,
    } | endpoint.as_masked
    # Fills the prefix and grammar caches. Some servers fail a call cut this short, after the
    # prefill; a fault that matters shows again in the timed request.
    endpoint.prime(body)
    reply = endpoint.chat(body | {"max_tokens": settings.max_tokens})

    calls = list(reply.calls.values())
    fault = reply.error or calls_fault(calls, case.tools)
    if not fault and not calls and settings.tool_choice == "required":
        fault = "no call was made"
    return Outcome(
        id=case.id,
        calls=[(call.name, call.arguments) for call in calls],
        content=reply.content,
        finish_reason=reply.finish_reason,
        fault=fault,
        correct=not fault and are_correct(calls, case.expected),
        # By the calls that were wanted, so that a server gains nothing from repeating itself.
        seconds_per_call=None if reply.error else reply.seconds / max(1, len(case.expected)),
        usage=reply.usage,
    )
