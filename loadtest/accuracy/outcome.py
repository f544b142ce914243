"""What one reply to a labelled case came to."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

from pydantic import BaseModel

from loadtest.accuracy.settings import Settings
from loadtest.cases import Case
from loadtest.leaks import leaks_protocol
from loadtest.reply import Override, Reply, Usage
from loadtest.scoring import are_among, are_correct, are_right_tools
from loadtest.validity import calls_fault


class Outcome(BaseModel):
    file: str
    id: str
    digest: str
    expected_calls: int
    calls: list[tuple[str, str]]
    """Each call's name, and its arguments as the server wrote them."""
    content: str
    finish_reason: str | None
    error: str | None
    """Why the request failed."""
    refused: bool = False
    """HTTP 422 `value_overridden`, which is the server's answer and no failure."""
    overrides: list[Override] = []
    broken: str | None
    """Why one of the calls could not be run."""
    leaked: bool
    fault: str | None
    """Why the reply is not valid: one of the three above, or a required call that is missing."""
    right_tool: bool
    correct: bool
    among_expected: bool = False
    """Each call is an expected one, though some may be missing."""
    seconds: float
    first_output: float | None
    pauses: list[float]
    usage: Usage

    @classmethod
    def of(cls, reply: Reply, file: str, case: Case, settings: Settings) -> Self:
        error = None if reply.refused else reply.error
        calls = [] if reply.refused else list(reply.calls.values())
        broken = calls_fault(calls, case.tools)
        leaked = leaks_protocol(reply.content, case.tools, cut=reply.finish_reason == "length")
        fault = error or broken or ("a call leaked into the text" if leaked else None)
        if not (fault or calls or reply.refused) and settings.tool_choice == "required":
            fault = "no call was made"
        return cls(
            file=file,
            id=case.id,
            digest=case.digest,
            expected_calls=len(case.expected),
            calls=[(call.name, call.arguments) for call in calls],
            content=reply.content,
            finish_reason=reply.finish_reason,
            error=error,
            refused=reply.refused,
            overrides=reply.overrides,
            broken=broken,
            leaked=leaked,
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

    @property
    def written(self) -> str:
        return " ".join(filter(None, [self.content, *map("".join, self.calls)]))

    def has_tools_of(self, other: "Outcome") -> bool:
        """Whether both call the same tools, in any order, or neither calls one."""
        ours, theirs = (Counter(name for name, _ in each.calls) for each in (self, other))
        alike = (ours, self.leaked, self.refused) == (theirs, other.leaked, other.refused)
        return alike and not (self.error or other.error)

    def has_calls_of(self, other: "Outcome") -> bool:
        """The same, and with equal arguments, however they are spelled."""
        return self.has_tools_of(other) and not self.departs_from(other)

    def departs_from(self, other: "Outcome") -> bool:
        """Whether it has a call that `other` lacks."""
        ours, theirs = (Counter((n, _canonical(a)) for n, a in o.calls) for o in (self, other))
        return bool(ours - theirs)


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
