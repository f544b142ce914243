"""The states inside a document, where the cursor decides, and where a constrained reply starts."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import closer
from serve.decode.plan import Plan, Target
from serve.matching.guide import Stage
from serve.matching.states import CallFraming, State, Then, at_end
from serve.matching.transducer import Transducer

_AFTER_VALUE = b",]}) \t\r\n"


@dataclass(frozen=True, slots=True)
class InDocument:
    target: Target
    cursor: closer.Cursor
    then: Then
    can_end: bool = False
    """A bare number is the one document that is whole and may still go on."""

    def legal(self) -> bytes:
        return self.cursor.legal_bytes()

    def step(self, byte: int) -> State | None:
        cursor = self.cursor.copy()
        if not cursor.feed(bytes((byte,))):
            return None
        whole = (self.target.tool is None or byte == ord("}")) and cursor.complete
        # Only the next token shows whether the model meant a bare number to end here.
        if whole and not cursor.legal_bytes() and not chr(byte).isdigit():
            return self.then()
        return InDocument(self.target, cursor, self.then, whole)

    def restricted_at(self, byte: int | None = None) -> closer.Path | None:
        """The restricted value that has a say in whether this byte comes next."""
        ends_number = byte is not None and byte in _AFTER_VALUE and not self.cursor.quoted
        return (self.cursor.after_number() if ends_number else self.cursor).restricted

    def at(self, cursor: closer.Cursor) -> "InDocument":
        """Further on in the same string."""
        return InDocument(self.target, cursor, self.then)


@dataclass(frozen=True, slots=True)
class InTransducer:
    """In arguments that are not JSON. They run through the end of their call."""

    target: Target
    arguments: Transducer
    then: Then

    @property
    def can_end(self) -> bool:
        return False

    def legal(self) -> bytes:
        return self.arguments.legal()

    def step(self, byte: int) -> State | None:
        arguments = self.arguments.step(byte)
        if arguments is None:
            return None
        return self.then() if arguments.done else InTransducer(self.target, arguments, self.then)

    def restricted_at(self, byte: int | None = None) -> closer.Path | None:
        if not (cursors := self.arguments.cursors or self.arguments.origins):  # In a closing tag.
            cursors = [self.target.cursor()]
            cursors[0].feed(b"{")
        states = (InDocument(self.target, cursor, self.then) for cursor in cursors)
        # Between tags, a comma does not end a number.
        paths = (path for s in states for path in (s.restricted_at(byte), s.cursor.restricted))
        return next((path for path in paths if path is not None), None)


class Start(NamedTuple):
    stage: Stage
    state: State
    written: bytes = b""
    """What led up to the state, from the opener of the first call on."""


def answer_start(answer: Target) -> Start:
    return Start(Stage.ANSWER, InDocument(answer, answer.cursor(), at_end))


def call_start(plan: Plan) -> Start:
    return Start(Stage.CALLS, framing_of(plan).start(plan.dialect.forced_opener))


def after_opener(plan: Plan) -> Start:
    return Start(Stage.CALLS, framing_of(plan).start(""), plan.pack(plan.dialect.forced_opener))


def after_name(plan: Plan, tool: str) -> Start:
    """For a call that was recognised by its name, with no opener."""
    name = tool.encode() + plan.after_name(0).rstrip()
    state: State | None = framing_of(plan).name(0)
    for byte in name:
        state = state and state.step(byte)
    assert state is not None
    return Start(Stage.CALLS, state, plan.pack(plan.dialect.opening(0, plan.first_index)) + name)


def document_state(plan: Plan, target: Target, cursor: closer.Cursor, call: int) -> State:
    """In a JSON document. `call` counts the reply's earlier calls."""
    then = partial(framing_of(plan).after_arguments, call) if target.tool else at_end
    return InDocument(target, cursor, then)


def framing_of(plan: Plan) -> CallFraming:
    arguments = {f"{target.tool}": partial(_arguments, target) for target in plan.tools}
    return CallFraming(plan.dialect, plan.pack, arguments, plan.many_calls, plan.first_index)


def _arguments(target: Target, then: Then) -> State:
    if target.syntax is None:
        return InDocument(target, target.cursor(), then)
    arguments = Transducer.begin(target.syntax, target.separators, target.cursor())
    return InTransducer(target, arguments, then)
