"""Asks one case in every arm."""

from functools import cached_property

from pydantic import BaseModel

from loadtest.client.endpoint import Endpoint
from loadtest.client.reply import Json
from loadtest.harness.settings import Settings
from loadtest.joint.cases import JointCase
from loadtest.joint.plan import Arm, Plan
from loadtest.joint.turn import Turn

REWRITE = "Give that answer as JSON."


class Trial(BaseModel):
    file: str
    id: str
    digest: str
    follows_result: bool
    has_answer: bool
    arms: dict[Arm, Turn]
    """For two passes: the last one's reply, with the seconds of both."""
    by_budget: dict[int, Turn]

    @property
    def error(self) -> str | None:
        """Why no arm got a reply. One that fails alone is a finding, not a reason to stop."""
        errors = [turn.error for turn in self.arms.values()]
        return errors[0] if all(errors) else None


class Asker:
    """Sends one case's requests. A reply that serves two arms is asked for once."""

    def __init__(self, endpoint: Endpoint, settings: Settings, plan: Plan, case: JointCase) -> None:
        self._endpoint = endpoint
        self._plan = plan
        self._case = case
        self._with_tools = endpoint.as_masked | settings.request(case)
        self._with_both = self._with_tools | {"response_format": case.format}

    def trial(self, file: str, turn: int) -> Trial:
        case, plan = self._case, self._plan
        arms = {arm: self._ask(arm) for arm in plan.order(turn)}
        return Trial(
            file=file,
            id=case.id,
            digest=case.digest,
            follows_result=case.follows_result,
            has_answer=case.answer is not None,
            arms={arm: arms[arm] for arm in plan.arms},
            by_budget={n: self._send(self._with_both | {"max_tokens": n}) for n in plan.budgets},
        )

    def _ask(self, arm: Arm) -> Turn:
        match arm:
            case Arm.TOOLS:
                return self._tools_alone
            case Arm.BOTH:
                return self._time(self._with_both)
            case Arm.FORMAT:
                return self._format_alone
            case Arm.TWO_PASS:
                return self._two_passes()

    @cached_property
    def _tools_alone(self) -> Turn:
        return self._time(self._with_tools)

    @cached_property
    def _format_alone(self) -> Turn:
        about_tools = "tools", "tool_choice", "parallel_tool_calls"
        return self._time({k: v for k, v in self._with_both.items() if k not in about_tools})

    def _two_passes(self) -> Turn:
        first = self._tools_alone
        if not first.answered:
            return first
        afresh = self._plan.second_pass == "afresh"
        second = self._format_alone if afresh else self._rewrite(first.content)
        times = {"seconds": first.seconds + second.seconds, "first_pass_seconds": first.seconds}
        return second.model_copy(update=times)

    def _rewrite(self, draft: str) -> Turn:
        # The tools stay, so that the prompt continues the one that the first pass cached.
        added = {"role": "assistant", "content": draft}, {"role": "user", "content": REWRITE}
        messages = [*self._case.messages, *added]
        return self._time(self._with_both | {"messages": messages, "tool_choice": "none"})

    def _time(self, body: Json) -> Turn:
        if self._plan.warm:
            self._endpoint.prime(body)
        return self._send(body)

    def _send(self, body: Json) -> Turn:
        return Turn.of(self._endpoint.chat(body), self._case, formatted="response_format" in body)
