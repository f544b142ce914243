"""Which option of a decision is right, by a case's expected calls."""

import json
from collections.abc import Sequence
from typing import Any

from loadtest.calibrate.decisions import Record
from loadtest.client.reply import Call, Piece
from loadtest.grading.cases import Case
from loadtest.grading.scoring import are_correct

_NO_VALUE = ("", None)


class NoLabel(Exception):
    """The case does not single out one value. The message says why."""


def label_of(record: Record, case: Case, called: str | None) -> Any:
    """`called` names the tool whose arguments the record is about, if it is about any."""
    if record.kind == "call":
        return "call" if case.expected else "answer"
    if record.kind == "tool":
        return expected_tool(case)
    if not any(called in call for call in case.expected):
        raise NoLabel("the call is not to an expected tool")
    arguments = [call[called] for call in case.expected if called in call]
    accepted = _accepted_at(record.pointer or "", arguments)
    right = [value for value in record.values if _is_accepted(value, accepted)]
    if len(right) > 1:
        raise NoLabel("the case accepts several options")
    # An expected value that the schema does not offer is still the label.
    labels = right or [value for value in accepted if value not in _NO_VALUE]
    if not labels:
        raise NoLabel("the case expects no value there")
    return labels[0]


def expected_tool(case: Case) -> str:
    names = {name for call in case.expected for name in call}
    if len(names) != 1:
        raise NoLabel("the case expects several tools" if names else "the case expects no call")
    return names.pop()


def _accepted_at(pointer: str, accepted: Sequence[Any]) -> Sequence[Any]:
    for token in pointer.split("/")[1:]:
        step = token.replace("~1", "/").replace("~0", "~")
        accepted = [child for parent in accepted for child in _children(parent, step)]
    return accepted


def _children(parent: Any, step: str) -> list[Any]:
    if isinstance(parent, dict) and step in parent:
        values = parent[step]
        return values if isinstance(values, list) else [values]
    if isinstance(parent, list):
        return [item for index, item in enumerate(parent) if str(index) == step]
    return []


def _is_accepted(value: Any, accepted: Sequence[Any]) -> bool:
    """By the rule that scores whole calls, so that the benchmarks agree on what is right."""
    call = Call("tool", [Piece(0.0, json.dumps({"value": value}))])
    return are_correct([call], [{"tool": {"value": list(accepted)}}])
