"""Sends labelled cases one at a time and records what each came to."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, computed_field

from loadtest.client.endpoint import Endpoint
from loadtest.grading.cases import Case
from loadtest.grading.outcome import Graded, Outcome
from loadtest.harness.results import Run
from loadtest.harness.settings import Settings
from loadtest.stats import Rate, Spread, share


class Buffered(Settings, frozen=True):
    stream: bool = False


class Timed(Graded):
    seconds_per_call: float | None
    """None if the request failed, since a quick refusal is not a quick call."""

    @property
    def error(self) -> str | None:
        return self.fault if self.seconds_per_call is None else None


class Summary(BaseModel):
    valid: Rate
    correct: Rate
    seconds_per_call: Spread | None
    completion_tokens: Spread | None
    share_not_forced: float | None
    share_sampled: float | None
    share_of_prompt_cached: float | None

    @classmethod
    def of(cls, outcomes: Sequence[Timed]) -> Self:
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
    settings: Buffered
    outcomes: list[Timed]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        return Summary.of(self.outcomes)

    @property
    def has_answers(self) -> bool:
        return any(not outcome.error for outcome in self.outcomes)

    @property
    def case_keys(self) -> set[str]:
        return {outcome.id for outcome in self.outcomes}


def measure(endpoint: Endpoint, settings: Settings, case: Case) -> Timed:
    body = settings.request(case) | endpoint.as_masked
    endpoint.prime(body)  # A fault that matters shows again in the timed request.
    reply = endpoint.chat(body)
    # By the calls that were wanted, so that a server gains nothing from repeating itself.
    seconds = None if reply.error else reply.seconds / max(1, len(case.expected))
    graded = Outcome.of(reply, "", case, settings.tool_choice)
    own = {"fault": reply.error or graded.fault, "seconds_per_call": seconds}
    return Timed.model_validate(dict(graded) | own)
