"""Asks an endpoint for its decisions on labelled cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path

from pydantic import ValidationError

from loadtest.calibrate.decisions import Decision, Record
from loadtest.calibrate.labels import NoLabel, expected_tool, label_of
from loadtest.calibrate.run import CalibrateRun
from loadtest.cases import Case, all_cases, read_case_files
from loadtest.command import measuring, stop_if_failing
from loadtest.endpoint import Endpoint
from loadtest.errors import BenchError, first_fault
from loadtest.reply import Reply
from serve.request import DecisionKind

LABELLED_KINDS: tuple[DecisionKind, ...] = ("call", "tool", "enum", "boolean")

_IN_ARGUMENTS = {"enum", "boolean"}
_ARGUMENT_TOKENS = 256


@dataclass(frozen=True)
class Survey:
    """Which decisions to collect, and how."""

    case_files: Sequence[Path] = ()
    kinds: Sequence[DecisionKind] = ("tool",)
    limit: int | None = None
    concurrency: int = 1
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in LABELLED_KINDS:
                raise BenchError(
                    f"cases give no labels for {kind} decisions; collect "
                    f"{', '.join(LABELLED_KINDS)}, or label them yourself in a file for --decisions"
                )

    def cases(self) -> list[Case]:
        return all_cases(read_case_files(self.case_files, self.limit))


@dataclass
class _Answers:
    decisions: list[Decision] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    replied: bool = False
    failure: str | None = None


def collect(endpoint: Endpoint, cases: Sequence[Case], survey: Survey, run: CalibrateRun) -> None:
    """Adds to the run in the order of the cases, so that concurrency changes no figure."""
    done: dict[int, _Answers] = {}
    with measuring(run) as progress, ThreadPool(survey.concurrency) as pool:
        task = progress.add_task("cases", total=len(cases))
        errors: list[str | None] = []
        for place, answers in pool.imap_unordered(
            lambda place: (place, _ask(endpoint, cases[place], survey)), range(len(cases))
        ):
            done[place] = answers
            progress.advance(task)
            if answers.failure or answers.replied:
                errors.append(answers.failure)
                stop_if_failing(errors, len(cases))
    for place, answers in sorted(done.items()):
        run.decisions += answers.decisions
        run.left_out.update(answers.left_out)
        if answers.failure:
            run.failures.append((cases[place].id, answers.failure))


def _ask(endpoint: Endpoint, case: Case, survey: Survey) -> _Answers:
    answers = _Answers()
    try:
        if "call" in survey.kinds:
            _request(endpoint, case, "auto", ["call"], survey.max_tokens or 1, answers)
        if kinds := list(_kinds_under_required(case, survey.kinds, answers)):
            budget = survey.max_tokens or (_ARGUMENT_TOKENS if _IN_ARGUMENTS & {*kinds} else 1)
            _request(endpoint, case, "required", kinds, budget, answers)
    except BenchError as error:
        answers.failure = str(error)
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
    answers.replied = True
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
