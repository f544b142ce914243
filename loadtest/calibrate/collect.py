"""Asks an endpoint for its decisions on labelled cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from loadtest.calibrate.decisions import Decision, Record
from loadtest.calibrate.labels import NoLabel, expected_tool, label_of
from loadtest.calibrate.run import CalibrateRun
from loadtest.client.endpoint import Endpoint
from loadtest.client.reply import Reply
from loadtest.errors import BenchError, first_fault
from loadtest.grading.cases import Case
from loadtest.harness.loops import sweep
from serve.request import DecisionKind

LABELLED_KINDS: tuple[DecisionKind, ...] = ("call", "tool", "enum", "boolean")

_IN_ARGUMENTS = {"enum", "boolean"}
_ARGUMENT_TOKENS = 256


@dataclass(frozen=True)
class Survey:
    """Which decisions to collect, and how."""

    kinds: Sequence[DecisionKind]
    max_tokens: int | None

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in LABELLED_KINDS:
                raise BenchError(
                    f"cases give no labels for {kind} decisions; collect "
                    f"{', '.join(LABELLED_KINDS)}, or label them yourself in a file for --decisions"
                )


@dataclass
class _Answers:
    case: Case
    requests: list[tuple[str, Sequence[DecisionKind], int]] = field(default_factory=list)
    """The tool choice, the kinds and the budget of each."""
    decisions: list[Decision] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    error: str | None = None


def collect(
    endpoint: Endpoint, cases: Sequence[Case], survey: Survey, clients: int, run: CalibrateRun
) -> None:
    def ask(answers: _Answers) -> _Answers:
        try:
            for request in answers.requests:
                _request(endpoint, answers.case, *request, answers)
        except BenchError as error:
            answers.error = str(error)
        return answers

    planned = [_plan(case, survey) for case in cases]
    asked = sweep(run, ask, [answers for answers in planned if answers.requests], clients)
    for answers in (*(each for each in planned if not each.requests), *asked):
        run.decisions += answers.decisions
        run.left_out.update(answers.left_out)
        if answers.error:
            run.failures.append((answers.case.id, answers.error))


def _plan(case: Case, survey: Survey) -> _Answers:
    answers = _Answers(case)
    if "call" in survey.kinds:
        answers.requests.append(("auto", ["call"], survey.max_tokens or 1))
    if kinds := list(_kinds_under_required(case, survey.kinds, answers)):
        budget = survey.max_tokens or (_ARGUMENT_TOKENS if _IN_ARGUMENTS & {*kinds} else 1)
        answers.requests.append(("required", kinds, budget))
    return answers


def _kinds_under_required(
    case: Case, kinds: Sequence[DecisionKind], answers: _Answers
) -> Iterator[DecisionKind]:
    """Only those that could get a label, so that no prefill is spent for nothing."""
    if "tool" in kinds:
        try:
            expected_tool(case)
            if len(case.tools) == 1:
                raise NoLabel("the case offers one tool")
        except NoLabel as why:
            answers.left_out.append(f"tool: {why}")
        else:
            yield "tool"
    if case.expected:
        yield from (kind for kind in kinds if kind in _IN_ARGUMENTS)


def _request(
    endpoint: Endpoint,
    case: Case,
    tool_choice: str,
    kinds: Sequence[DecisionKind],
    max_tokens: int,
    answers: _Answers,
) -> None:
    reply = endpoint.chat(
        {
            "messages": case.messages,
            "tools": case.tools,
            "tool_choice": tool_choice,
            # Labels have no order, so they cannot say what a second call should be.
            "parallel_tool_calls": False,
            "temperature": 0,
            "max_tokens": max_tokens,
            "on_truncation": "close",
            "choice_logprobs": {"kinds": list(kinds)},
        }
        | endpoint.as_masked
    )
    records = _records(reply)
    if missing := {*kinds} - _IN_ARGUMENTS - {record.kind for record in records}:
        if missing == {"tool"} and reply.finish_reason == "length" and not reply.calls:
            raise BenchError("the cut call was dropped, as by --never-close; raise --max-tokens")
        raise BenchError(
            f"the reply has no {missing.pop()} record; does this server report choice_logprobs?"
        )

    called = next((call.name for call in reply.calls.values()), None)
    seen = set()
    for record in records:
        if record.kind in kinds and not record.call and (record.kind, record.pointer) not in seen:
            seen.add((record.kind, record.pointer))
            try:
                label = label_of(record, case, called)
            except NoLabel as why:
                answers.left_out.append(f"{record.kind}: {why}")
            else:
                answers.decisions.append(
                    Decision(**dict(record), label=label, case=case.id, model=endpoint.model)
                )


def _records(reply: Reply) -> list[Record]:
    if reply.error:
        raise BenchError(reply.error)
    try:
        return [Record.model_validate(record) for record in reply.choice_logprobs]
    except ValidationError as error:
        raise BenchError(f"a malformed choice_logprobs record: {first_fault(error)}") from None
