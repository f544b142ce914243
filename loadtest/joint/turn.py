"""What one arm gave a client for one case."""

import json
from typing import Self

from pydantic import BaseModel

from loadtest.client.reply import Reply, Usage
from loadtest.grading.leaks import leaks_protocol
from loadtest.grading.scoring import is_right_answer
from loadtest.grading.validity import document_fault
from loadtest.joint.cases import JointCase


class Turn(BaseModel):
    calls: list[tuple[str, str]]
    content: str
    finish_reason: str | None
    error: str | None
    called: bool
    """The model chose to call, even if the budget ended before the call did."""
    fault: str | None
    """Why the request failed, or why a reply without calls does not fit the format."""
    right: bool
    seconds: float
    first_pass_seconds: float = 0.0
    """The part of `seconds` that went to an earlier request."""
    usage: Usage

    @classmethod
    def of(cls, reply: Reply, case: JointCase, *, formatted: bool) -> Self:
        text = reply.content
        has_call = bool(reply.calls or reply.dropped)
        fault = reply.error
        if not (fault or has_call):
            fault = document_fault(text, case.answer_schema, "the answer")
        # Under a format, cut JSON is the start of an answer, however like a call it looks.
        is_document = formatted and text.lstrip().startswith(("{", "["))
        may_be_cut_call = reply.finish_reason == "length" and not is_document
        fits = not (fault or has_call)
        return cls(
            calls=[(call.name, call.arguments) for call in reply.calls.values()],
            content=text,
            finish_reason=reply.finish_reason,
            error=reply.error,
            called=has_call or (may_be_cut_call and leaks_protocol(text, case.tools, cut=True)),
            fault=fault,
            right=bool(fits and case.answer and is_right_answer(json.loads(text), case.answer)),
            seconds=reply.seconds,
            usage=reply.usage,
        )

    @property
    def answered(self) -> bool:
        return not (self.called or self.error)

    @property
    def written(self) -> str:
        return " ".join(filter(None, [self.content, *map("".join, self.calls)]))
