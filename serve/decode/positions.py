"""Where a constrained reply stands, and which bytes may come next.

Positions are values: `step` returns a new one, so looking ahead changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import closer
from serve.decode.plan import Plan, Target


@dataclass(frozen=True, slots=True)
class InFraming:
    """Part of the way through one of several fixed texts, none a prefix of another."""

    branches: tuple[tuple[bytes, Callable[[], "Position"]], ...]
    offset: int = 0
    can_end: bool = False

    @property
    def written(self) -> bytes:
        return self.branches[0][0][: self.offset]

    def legal(self) -> bytes:
        return bytes(dict.fromkeys(text[self.offset] for text, _ in self.branches))

    def step(self, byte: int) -> "Position | None":
        branches = tuple(branch for branch in self.branches if branch[0][self.offset] == byte)
        if not branches:
            return None
        text, then = branches[0]
        return then() if len(text) == self.offset + 1 else InFraming(branches, self.offset + 1)


@dataclass(frozen=True, slots=True)
class InDocument:
    target: Target
    cursor: closer.Cursor
    then: Callable[[], "Position"]

    @property
    def can_end(self) -> bool:
        """A bare number is the one document that is whole and may still go on."""
        return self.cursor.complete

    def legal(self) -> bytes:
        return self.cursor.legal_bytes()

    def step(self, byte: int) -> "Position | None":
        cursor = self.cursor.copy()
        if not cursor.feed(bytes((byte,))):
            return None
        if cursor.complete and not cursor.legal_bytes():
            return self.then()
        return InDocument(self.target, cursor, self.then)


Position = InFraming | InDocument

END = InFraming((), can_end=True)


def document_position(plan: Plan, target: Target, cursor: closer.Cursor) -> Position:
    return InDocument(target, cursor, partial(_call_end, plan) if target.tool else lambda: END)


def answer_start(answer: Target) -> Position:
    return InDocument(answer, answer.cursor(), lambda: END)


def call_start(plan: Plan, opening: str, can_end: bool = False) -> Position:
    """`opening` is what remains to be written ahead of the dialect's text before the name."""
    text = opening + plan.dialect.before_name
    return InFraming(((text.encode(), partial(_tool_name, plan)),), can_end=can_end)


def _tool_name(plan: Plan) -> Position:
    return InFraming(
        tuple(
            (f"{target.tool}{target.lead}".encode(), partial(_arguments, plan, target))
            for target in plan.tools
        )
    )


def _arguments(plan: Plan, target: Target) -> Position:
    return document_position(plan, target, target.cursor())


def _call_end(plan: Plan) -> Position:
    text = plan.dialect.after_arguments + plan.dialect.closer
    return InFraming(((text.encode(), partial(_after_call, plan)),))


def _after_call(plan: Plan) -> Position:
    if not plan.many_calls:
        return END
    # A line break alone is not yet a wish to call again, so the reply may also end after it.
    next_call = partial(call_start, plan, plan.dialect.opener, can_end=True)
    return InFraming(((plan.dialect.between_calls.encode(), next_call),), can_end=True)
