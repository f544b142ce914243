"""Where a constrained reply stands, and which bytes may come next.

Positions are values: `step` returns a new one, so looking ahead changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import closer
from serve.decode.plan import Plan, Target
from serve.decode.tagged.arguments import TaggedArguments


@dataclass(frozen=True, slots=True)
class InFraming:
    """Part of the way through one of several fixed texts."""

    branches: tuple[tuple[bytes, Callable[[], "Position"]], ...]
    offset: int = 0
    can_end: bool = False
    between_calls: bool = False
    """A choice here says only whether another call begins."""

    @property
    def written(self) -> bytes:
        return self.branches[0][0][: self.offset]

    def legal(self) -> bytes:
        onward = (
            text[self.offset : self.offset + 1] or then().legal() for text, then in self.branches
        )
        return bytes(dict.fromkeys(b"".join(onward)))

    def step(self, byte: int) -> "Position | None":
        branches = self._taking(byte)
        if not branches:
            beyond = self.left_by(byte)
            return beyond and beyond.step(byte)
        text, then = branches[0]
        if len(branches) == 1 and len(text) == self.offset + 1:
            return then()
        return InFraming(branches, self.offset + 1, between_calls=self.between_calls)

    def skip(self) -> tuple[bytes, "InFraming"]:
        """Over the rest of the only text, short of its last byte, which leads elsewhere."""
        if len(self.branches) != 1 or self.can_end:
            return b"", self
        text = self.branches[0][0][self.offset : -1]
        return text, InFraming(self.branches, self.offset + len(text), False, self.between_calls)

    def left_by(self, byte: int) -> "Position | None":
        """What follows a text that is whole, if `byte` goes on with no longer one.

        Where nothing ends a tool's name, only the next byte tells `get` from `get_all`."""
        whole = next((then for text, then in self.branches if len(text) == self.offset), None)
        return whole() if whole and not self._taking(byte) else None

    def _taking(self, byte: int) -> tuple[tuple[bytes, Callable[[], "Position"]], ...]:
        wanted = bytes((byte,))
        return tuple(
            branch for branch in self.branches if branch[0].startswith(wanted, self.offset)
        )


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


@dataclass(frozen=True, slots=True)
class InTags:
    """In tagged arguments, which run through the end of their call."""

    target: Target
    arguments: TaggedArguments
    then: Callable[[], "Position"]

    @property
    def can_end(self) -> bool:
        return False

    def legal(self) -> bytes:
        return self.arguments.legal()

    def step(self, byte: int) -> "Position | None":
        arguments = self.arguments.step(byte)
        if arguments is None:
            return None
        return self.then() if arguments.done else InTags(self.target, arguments, self.then)


Position = InFraming | InDocument | InTags

END = InFraming((), can_end=True)


def document_position(plan: Plan, target: Target, cursor: closer.Cursor, call: int = 0) -> Position:
    """In a JSON document. `call` counts the reply's earlier calls, here and below."""
    then = partial(_call_end, plan, call) if target.tool else lambda: END
    return InDocument(target, cursor, then)


def answer_start(answer: Target) -> Position:
    return InDocument(answer, answer.cursor(), lambda: END)


def call_start(plan: Plan, opening: str, can_end: bool = False) -> Position:
    """`opening` is what remains to be written ahead of the dialect's text before the name."""
    text = plan.pack(opening + plan.dialect.before_name)
    then = partial(tool_name, plan, 0)
    return InFraming(((text, then),), can_end=can_end) if text else then()


def tool_name(plan: Plan, call: int) -> Position:
    after = plan.after_name(call)
    return InFraming(
        tuple(
            (f"{target.tool}".encode() + after, partial(arguments_start, plan, target, call))
            for target in plan.tools
        )
    )


def arguments_start(plan: Plan, target: Target, call: int) -> Position:
    if target.tags is None:
        return document_position(plan, target, target.cursor(), call)
    arguments = TaggedArguments.begin(target.tags, target.separators, target.cursor())
    return InTags(target, arguments, partial(_after_call, plan, call))


def _call_end(plan: Plan, call: int) -> Position:
    return _through(plan.pack(plan.dialect.ending), partial(_after_call, plan, call))


def _after_call(plan: Plan, call: int) -> Position:
    dialect, name = plan.dialect, partial(tool_name, plan, call + 1)
    last = plan.pack(dialect.after_calls)
    if not plan.many_calls:
        return _through(last, lambda: END)
    between, opening = plan.pack(dialect.between_calls), plan.pack(dialect.opening(call + 1))
    if last:
        return InFraming(((between + opening, name), (last, lambda: END)), between_calls=True)
    # A line break alone is not yet a wish to call again, so the reply may also end after it.
    return _or_end(between, partial(_or_end, opening, name))


def _through(text: bytes, then: Callable[[], Position]) -> Position:
    return InFraming(((text, then),)) if text else then()


def _or_end(text: bytes, then: Callable[[], Position]) -> Position:
    return InFraming(((text, then),), can_end=True, between_calls=True) if text else then()
