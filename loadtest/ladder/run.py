"""Sends each case at every budget, and grades the replies."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, computed_field

from loadtest.accuracy.outcome import Outcome
from loadtest.accuracy.settings import Settings
from loadtest.accuracy.sweep import CasesRun, sweep
from loadtest.apis.names import APIS, ApiName, check_translatable
from loadtest.cases import Case, CaseFiles, all_cases, with_calls
from loadtest.endpoint import Endpoint, Target
from loadtest.stats import Rate, Spread


class Grade(StrEnum):
    """Best to worst. An empty reply can be seen and retried; the last two pass for answers."""

    CORRECT = "correct"
    EXECUTABLE = "executable"
    EMPTY = "empty or error"
    LEAKED = "leaked"
    BROKEN = "broken"

    @classmethod
    def of(cls, outcome: Outcome) -> "Grade":
        if outcome.error:
            return cls.EMPTY
        if outcome.broken:
            return cls.BROKEN
        if outcome.leaked:
            return cls.LEAKED
        if not outcome.calls:
            return cls.EMPTY
        return cls.CORRECT if outcome.correct else cls.EXECUTABLE


class Climb(BaseModel):
    """One case's replies."""

    ample: Outcome
    by_budget: dict[int, Outcome]

    def at(self, budget: int) -> Outcome:
        return self.by_budget.get(budget, self.ample)


class Rung(BaseModel):
    """Every case at one budget."""

    grades: dict[Grade, int]
    correct: Rate
    executable: Rate
    """Correct calls included."""
    right_tool: Rate
    kept: Rate
    """Of the cases that are correct at the ample budget."""
    seconds: Spread | None
    chosen_tokens: Spread | None
    """What was really spent, which is more than the budget where a server lets a call finish."""

    @classmethod
    def of(cls, climbs: Sequence[Climb], budget: int) -> Self:
        outcomes = [climb.at(budget) for climb in climbs]
        grades = Counter(map(Grade.of, outcomes))
        runnable = grades[Grade.CORRECT] + grades[Grade.EXECUTABLE]
        return cls(
            grades={grade: grades[grade] for grade in Grade},
            correct=Rate.of(outcome.correct for outcome in outcomes),
            executable=Rate(hits=runnable, count=len(outcomes)),
            right_tool=Rate.of(outcome.right_tool for outcome in outcomes),
            kept=Rate.of(climb.at(budget).correct for climb in climbs if climb.ample.correct),
            seconds=Spread.of(outcome.seconds for outcome in outcomes if not outcome.error),
            chosen_tokens=Spread.of(outcome.usage.chosen_tokens for outcome in outcomes),
        )


class LadderRun(CasesRun):
    benchmark: Literal["ladder"] = "ladder"
    api: ApiName = "chat"
    budgets: list[int]
    """Ascending, and all below the ample one, which is `settings.max_tokens`."""
    climbs: list[Climb]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[int, Rung]:
        return self._rungs(self.climbs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_file(self) -> dict[str, dict[int, Rung]]:
        files = dict.fromkeys(climb.ample.file for climb in self.climbs)
        return {f: self._rungs([c for c in self.climbs if c.ample.file == f]) for f in files}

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
    api: ApiName = "chat",
) -> LadderRun:
    # Where no call is right, any budget too small to begin one would pass for correct.
    sent = with_calls(files)
    check_translatable(api, settings, all_cases(sent))
    with Endpoint(target) as endpoint:
        run = LadderRun(
            label=label,
            url=endpoint.url,
            model=endpoint.model,
            settings=settings,
            planned=len(all_cases(sent)),
            skipped=len(all_cases(files)) - len(all_cases(sent)),
            api=api,
            budgets=sorted(budgets),
            climbs=[],
        )

        def climb(file: str, case: Case) -> Climb:
            def ask(budget: int) -> Outcome:
                reply = endpoint.chat(settings.request(case) | {"max_tokens": budget}, APIS[api])
                return Outcome.of(reply, file, case, settings)

            endpoint.prime(settings.request(case), APIS[api])  # No timed request pays for that.
            ample = ask(settings.max_tokens)
            return Climb(ample=ample, by_budget={budget: ask(budget) for budget in run.budgets})

        run.climbs = sweep(run, sent, climb, lambda each: each.ample)
    return run
