"""What one reply to a labelled case came to."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel

from loadtest.client.reply import Json, Override, Reply, Usage
from loadtest.grading.cases import Case
from loadtest.grading.leaks import leaks_protocol
from loadtest.grading.scoring import are_among, are_correct, are_right_tools
from loadtest.grading.validity import calls_fault


def has_leaked(reply: Reply, tools: Sequence[Json]) -> bool:
    return leaks_protocol(reply.content, tools, cut=reply.finish_reason == "length")


def reply_fault(reply: Reply, tools: Sequence[Json], *, needs_call: bool) -> str | None:
    """Why an agent could not act on the reply, or None if it could."""
    if fault := reply.error or calls_fault(reply.calls.values(), tools):
        return fault
    if has_leaked(reply, tools):
        return "a call leaked into the text"
    return "no call was made" if needs_call and not reply.calls else None


class Graded(BaseModel):
    """The least that a benchmark keeps of a reply to a labelled case."""

    id: str
    calls: list[tuple[str, str]]
    """Each call's name, and its arguments as the server wrote them."""
    content: str
    finish_reason: str | None
    fault: str | None
    """Why the reply is not valid."""
    correct: bool
    usage: Usage

    @property
    def written(self) -> str:
        return " ".join(filter(None, [self.content, *map("".join, self.calls)]))

    def departs_from(self, other: "Graded") -> bool:
        """Whether it has a call that `other` lacks."""
        ours, theirs = (Counter((n, _canonical(a)) for n, a in o.calls) for o in (self, other))
        return bool(ours - theirs)


class Outcome(Graded):
    file: str
    digest: str
    expected_calls: int
    error: str | None
    """Why the request failed."""
    refused: bool = False
    """HTTP 422 `value_overridden`, which is the server's answer and no failure."""
    overrides: list[Override] = []
    broken: str | None
    """Why one of the calls could not be run."""
    leaked: bool
    right_tool: bool
    among_expected: bool = False
    """Each call is an expected one, though some may be missing."""
    seconds: float
    first_output: float | None
    pauses: list[float]

    @classmethod
    def of(cls, reply: Reply, file: str, case: Case, tool_choice: str) -> Self:
        answer = replace(reply, calls={}, error=None) if reply.refused else reply
        calls = list(answer.calls.values())
        needs_call = tool_choice == "required" and not reply.refused
        fault = reply_fault(answer, case.tools, needs_call=needs_call)
        return cls(
            file=file,
            id=case.id,
            digest=case.digest,
            expected_calls=len(case.expected),
            calls=[(call.name, call.arguments) for call in calls],
            content=reply.content,
            finish_reason=reply.finish_reason,
            error=answer.error,
            refused=reply.refused,
            overrides=reply.overrides,
            broken=calls_fault(calls, case.tools),
            leaked=has_leaked(reply, case.tools),
            fault=fault,
            right_tool=not reply.error and are_right_tools(calls, case.expected),
            correct=not (fault or reply.refused) and are_correct(calls, case.expected),
            among_expected=are_among(calls, case.expected),
            seconds=reply.seconds,
            first_output=reply.first_output,
            pauses=[round(pause, 5) for pause in reply.pauses],
            usage=reply.usage,
        )

    @property
    def tried_to_call(self) -> bool:
        return bool(self.calls) or self.leaked or self.refused

    @property
    def verdict(self) -> str:
        if self.correct or self.fault:
            return self.fault or "correct"
        if not self.calls:
            return "refused as overridden" if self.refused else "no call"
        if not self.expected_calls:
            return "a needless call"
        if len(self.calls) != self.expected_calls:
            return f"made {len(self.calls)} of {self.expected_calls} calls"
        return "wrong arguments" if self.right_tool else "wrong tool"

    def has_tools_of(self, other: "Outcome") -> bool:
        """Whether both call the same tools, in any order, or neither calls one."""
        ours, theirs = (Counter(name for name, _ in each.calls) for each in (self, other))
        alike = (ours, self.leaked, self.refused) == (theirs, other.leaked, other.refused)
        return alike and not (self.error or other.error)

    def has_calls_of(self, other: "Outcome") -> bool:
        """The same, and with equal arguments, however they are spelled."""
        return self.has_tools_of(other) and not self.departs_from(other)


class Grade(StrEnum):
    """Best to worst. An empty reply can be seen and retried, but a harmful call gets run."""

    CORRECT = "correct"
    INCOMPLETE = "incomplete"
    EMPTY = "empty or error"
    LEAKED = "leaked"
    BROKEN = "broken"
    HARMFUL = "harmful"

    @classmethod
    def of(cls, outcome: Outcome) -> "Grade":
        if outcome.error:
            return cls.EMPTY
        if outcome.calls and not (outcome.broken or outcome.correct or outcome.among_expected):
            return cls.HARMFUL
        if outcome.broken:
            return cls.BROKEN
        if outcome.leaked:
            return cls.LEAKED
        if not outcome.calls:
            return cls.EMPTY
        return cls.CORRECT if outcome.correct else cls.INCOMPLETE


def pairs(ours: Iterable[Outcome], theirs: Iterable[Outcome]) -> Iterator[tuple[Outcome, Outcome]]:
    """The outcomes of each case that is in both runs."""
    by_case = {outcome.digest: outcome for outcome in theirs}
    return ((outcome, by_case[outcome.digest]) for outcome in ours if outcome.digest in by_case)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments, parse_float=_number), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def _number(text: str) -> Any:
    number = float(text)
    return int(number) if number.is_integer() else number
