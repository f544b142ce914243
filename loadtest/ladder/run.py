"""Sends each case at every budget, and grades the replies."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Literal, Self

from pydantic import BaseModel, Field, computed_field

from loadtest.client.chat import CHAT
from loadtest.client.endpoint import Endpoint, Target
from loadtest.client.messages import MESSAGES
from loadtest.client.reply import Json
from loadtest.client.responses import RESPONSES
from loadtest.errors import BenchError
from loadtest.grading.cases import Case, CaseFiles, all_cases, with_calls
from loadtest.grading.outcome import Grade, Outcome
from loadtest.harness.loops import sweep_cases
from loadtest.harness.results import CasesRun
from loadtest.harness.settings import Settings
from loadtest.stats import Rate, Spread, grouped

Policy = Literal["finish", "close", "drop", "error"]
ApiName = Literal["chat", "responses", "messages"]

_APIS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}


class Climb(BaseModel):
    """One case's replies."""

    ample: Outcome
    by_budget: dict[int, Outcome]

    @property
    def error(self) -> str | None:
        return self.ample.error

    def at(self, budget: int | None) -> Outcome:
        return self.by_budget.get(budget, self.ample) if budget else self.ample


class Rung(BaseModel):
    """Every case at one budget."""

    grades: dict[Grade, int]
    correct: Rate
    executable: Rate
    """Replies whose calls fit their schemas, be they right or harmful."""
    right_tool: Rate
    kept: Rate
    """Of the cases that are correct at the ample budget."""
    same: Rate
    """Replies with the ample budget's calls, of the cases that have calls at that budget."""
    differing: Rate
    """Replies with a call that the ample budget's lacks, of those that deliver calls."""
    seconds: Spread | None
    chosen_tokens: Spread | None
    """What was really spent, which is more than the budget where a server lets a call finish."""

    @classmethod
    def of(cls, climbs: Sequence[Climb], budget: int | None) -> Self:
        outcomes = [climb.at(budget) for climb in climbs]
        grades = Counter(map(Grade.of, outcomes))
        beside = [(climb.at(budget), climb.ample) for climb in climbs if not climb.ample.error]
        return cls(
            grades={grade: grades[grade] for grade in Grade},
            correct=Rate.of(outcome.correct for outcome in outcomes),
            executable=Rate.of(bool(o.calls) and not o.fault for o in outcomes),
            right_tool=Rate.of(outcome.right_tool for outcome in outcomes),
            kept=Rate.of(climb.at(budget).correct for climb in climbs if climb.ample.correct),
            same=Rate.of(ours.has_calls_of(ample) for ours, ample in beside if ample.calls),
            differing=Rate.of(ours.departs_from(ample) for ours, ample in beside if ours.calls),
            seconds=Spread.of(outcome.seconds for outcome in outcomes if not outcome.error),
            chosen_tokens=Spread.of(outcome.usage.chosen_tokens for outcome in outcomes),
        )


class LadderRun(CasesRun):
    benchmark: Literal["ladder"] = "ladder"
    api: ApiName = "chat"
    budgets: list[int]
    """Ascending, and all below the ample one, which is `settings.max_tokens`."""
    policy: Policy | None = None
    """The `on_truncation` that was asked for, if the server has one."""
    climbs: list[Climb]
    other_policies: list["LadderRun"] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[int, Rung]:
        return self._rungs(self.climbs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_file(self) -> dict[str, dict[int, Rung]]:
        files = grouped(self.climbs, lambda climb: climb.ample.file)
        return {file: self._rungs(climbs) for file, climbs in files.items()}

    @property
    def has_answers(self) -> bool:
        return any(not climb.error for climb in self.climbs)

    @property
    def case_keys(self) -> set[str]:
        return {climb.ample.digest for climb in self.climbs}

    def by_policy(self) -> list["LadderRun"]:
        """A run for each policy, named after it."""
        return [
            run.model_copy(update={"label": ", ".join(filter(None, [self.label, run.policy]))})
            for run in (self, *self.other_policies)
        ]

    def name_of(self, budget: int) -> str:
        return str(budget) if budget in self.budgets else "ample"

    def _rungs(self, climbs: Sequence[Climb]) -> dict[int, Rung]:
        budgets = *self.budgets, self.settings.max_tokens
        return {budget: Rung.of(climbs, budget) for budget in budgets}


def measure(
    target: Target,
    files: CaseFiles,
    settings: Settings,
    budgets: Sequence[int],
    label: str,
    api: ApiName,
    policies: Sequence[Policy],
) -> LadderRun:
    # Where no call is right, any budget too small to begin one would pass for correct.
    sent = with_calls(files)
    _check_translatable(api, settings, all_cases(sent))
    skipped = len(all_cases(files)) - len(all_cases(sent))
    shared = {"settings": settings, "skipped": skipped, "api": api, "budgets": budgets}
    runs: list[LadderRun] = []
    with Endpoint(target) as endpoint:
        for policy in _known(endpoint, policies):
            run = LadderRun.on(endpoint, label, **shared, policy=policy, climbs=[])
            runs.append(run)
            run.climbs = sweep_cases(run, partial(_climb, endpoint, run), sent)
            if run.stopped_early:
                break
    runs[0].other_policies = runs[1:]
    runs[0].stopped_early = runs[-1].stopped_early
    return runs[0]


def _check_translatable(name: ApiName, settings: Settings, cases: Sequence[Case]) -> None:
    if name != "chat" and settings.seed is not None:
        raise BenchError(f"--api {name} has no seed; leave out --seed")
    for case in cases:
        try:
            _APIS[name].request(settings.request(case))
        except (LookupError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BenchError(
                f"a message of the case {case.id!r} cannot go to --api {name}: {reason}; "
                "give text, and calls with ids and JSON arguments"
            ) from None


def _known(endpoint: Endpoint, policies: Sequence[Policy]) -> Sequence[Policy | None]:
    """None alone stands for a server that has none of them, and cuts calls in its own way."""
    return [policy for policy in policies if endpoint.accepts("on_truncation", policy)] or [None]


def _climb(endpoint: Endpoint, run: LadderRun, file: str, case: Case) -> Climb:
    settings, api = run.settings, _APIS[run.api]
    # `close` promises an executable call on any model, so there a bent value is delivered too.
    named: Json = {"on_truncation": run.policy} if run.policy else {}
    body = (endpoint.as_masked if run.policy == "close" else {}) | settings.request(case) | named

    def ask(budget: int) -> Outcome:
        reply = endpoint.chat(body | {"max_tokens": budget}, api)
        return Outcome.of(reply, file, case, settings.tool_choice)

    endpoint.prime(body, api)  # No timed request pays for that.
    ample = ask(settings.max_tokens)
    return Climb(ample=ample, by_budget={budget: ask(budget) for budget in run.budgets})
