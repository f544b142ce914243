"""One model's replies to labelled cases, and their summary."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, computed_field

from loadtest.client.endpoint import Endpoint, Target
from loadtest.grading.cases import Case, CaseFiles, all_cases, with_calls
from loadtest.grading.outcome import Outcome
from loadtest.harness.loops import sweep_cases
from loadtest.harness.results import CasesRun
from loadtest.harness.settings import Settings
from loadtest.stats import F1, Rate, Spread, grouped


class Summary(BaseModel):
    valid: Rate
    """Of the replies that hold a call or a fault. Plain text under `auto` is neither."""
    correct: Rate
    right_tool: Rate
    right_arguments: Rate
    rightly_no_call: Rate
    call_or_not: F1
    overridden: Rate
    """Replies that list an override, or were refused for one."""
    refused: Rate
    failed: int
    cut: int
    seconds: Spread | None
    seconds_per_call: Spread | None
    """A reply's time over the calls that were expected of it, retries and refusals included."""
    first_output: Spread | None
    pauses: Spread | None
    longest_pause: float | None
    completion_tokens: Spread | None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        answered = [o for o in outcomes if not o.error]
        wanting_calls = [o for o in outcomes if o.expected_calls]
        pauses = [pause for o in answered for pause in o.pauses]
        return cls(
            valid=Rate.of(not o.fault for o in outcomes if o.calls or o.fault),
            correct=Rate.of(o.correct for o in outcomes),
            right_tool=Rate.of(o.right_tool for o in wanting_calls),
            right_arguments=Rate.of(o.correct for o in wanting_calls),
            rightly_no_call=Rate.of(o.correct for o in outcomes if not o.expected_calls),
            call_or_not=F1.of((o.tried_to_call, o.expected_calls > 0) for o in outcomes),
            overridden=Rate.of(o.refused or bool(o.overrides) for o in outcomes),
            refused=Rate.of(o.refused for o in outcomes),
            failed=len(outcomes) - len(answered),
            cut=sum(o.finish_reason == "length" for o in outcomes),
            seconds=Spread.of(o.seconds for o in answered),
            seconds_per_call=Spread.of(
                o.seconds / o.expected_calls for o in answered if o.expected_calls
            ),
            first_output=Spread.of(o.first_output for o in answered),
            pauses=Spread.of(pauses),
            longest_pause=max(pauses, default=None),
            completion_tokens=Spread.of(o.usage.completion_tokens for o in answered),
        )

    @property
    def rates(self) -> dict[str, Rate]:
        return {
            "schema-valid": self.valid,
            "correct": self.correct,
            "right tool": self.right_tool,
            "right arguments": self.right_arguments,
            "rightly no call": self.rightly_no_call,
        }


class AccuracyRun(CasesRun):
    benchmark: Literal["accuracy"] = "accuracy"
    outcomes: list[Outcome]
    cases: CaseFiles | None = Field(default=None, exclude_if=lambda cases: cases is None)
    """A baseline carries its cases, so that it can be measured again anywhere."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        return Summary.of(self.outcomes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_file(self) -> dict[str, Summary]:
        files = grouped(self.outcomes, lambda outcome: outcome.file)
        return {file: Summary.of(outcomes) for file, outcomes in files.items()}

    @property
    def case_keys(self) -> set[str]:
        return {outcome.digest for outcome in self.outcomes}

    @property
    def has_answers(self) -> bool:
        return any(not outcome.error for outcome in self.outcomes)

    @property
    def shortfall(self) -> str | None:
        """Why this run is not a reply to each of its cases, or None if it is."""
        if self.stopped_early:
            return f"stopped early: {self.stopped_early}"
        if not self.outcomes or len(self.case_keys) != self.planned:
            return f"holds {len(self.outcomes)} of its {self.planned} cases"
        if failed := [outcome for outcome in self.outcomes if outcome.error]:
            return f"has failed requests: {len(failed)}, first {failed[0].id}: {failed[0].error}"
        return None


def measure(target: Target, files: CaseFiles, settings: Settings, label: str) -> AccuracyRun:
    sent = with_calls(files) if settings.tool_choice == "required" else files
    with Endpoint(target) as endpoint:
        skipped = len(all_cases(files)) - len(all_cases(sent))
        run = AccuracyRun.on(endpoint, label, settings=settings, skipped=skipped, outcomes=[])

        def ask(file: str, case: Case) -> Outcome:
            reply = endpoint.chat(settings.request(case))
            return Outcome.of(reply, file, case, settings.tool_choice)

        run.outcomes = sweep_cases(run, ask, sent)
    return run
