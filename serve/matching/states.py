"""The states of a constrained reply, and the framing that joins its calls.

States are values: `step` returns a new one, so looking ahead changes nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

from serve.model.dialect import Dialect


class State(Protocol):
    @property
    def can_end(self) -> bool: ...

    def legal(self) -> bytes:
        """Each byte that `step` takes."""
        ...

    def step(self, byte: int) -> "State | None": ...


Then = Callable[[], State]
Branches = tuple[tuple[bytes, Then], ...]


@dataclass(frozen=True, slots=True)
class InFraming:
    """Part of the way through one of several fixed texts."""

    branches: Branches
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

    def step(self, byte: int) -> State | None:
        branches = self._taking(byte)
        if not branches:
            beyond = self.left_by(byte)
            return beyond and beyond.step(byte)
        text, then = branches[0]
        if len(branches) == 1 and len(text) == self.offset + 1:
            return then()
        return type(self)(branches, self.offset + 1, False, self.between_calls)

    def skip(self) -> tuple[bytes, Self]:
        """Over the rest of the only text, short of its last byte, which leads elsewhere."""
        if len(self.branches) != 1 or self.can_end:
            return b"", self
        text = self.branches[0][0][self.offset : -1]
        return text, type(self)(self.branches, self.offset + len(text), False, self.between_calls)

    def left_by(self, byte: int) -> State | None:
        """What follows a text that is whole, if `byte` goes on with no longer one.

        Where nothing ends a tool's name, only the next byte tells `get` from `get_all`."""
        whole = next((then for text, then in self.branches if len(text) == self.offset), None)
        return whole() if whole and not self._taking(byte) else None

    def _taking(self, byte: int) -> Branches:
        wanted = bytes((byte,))
        return tuple(
            branch for branch in self.branches if branch[0].startswith(wanted, self.offset)
        )


END = InFraming((), can_end=True)


def at_end() -> State:
    return END


def through(text: bytes, then: Then) -> State:
    return InFraming(((text, then),)) if text else then()


@dataclass(frozen=True)
class CallFraming:
    """All of a reply's calls but their arguments. `call` counts the reply's earlier calls."""

    dialect: Dialect
    pack: Callable[[str], bytes]
    arguments: Mapping[str, Callable[[Then], State]]
    """By tool: the state at the start of its arguments, given what follows them."""
    many_calls: bool
    first_index: int

    def start(self, opening: str) -> State:
        """`opening` is what remains to be written ahead of the dialect's text before the name."""
        ahead = self.dialect.opening(0, self.first_index).removeprefix(self.dialect.forced_opener)
        return through(self.pack(opening + ahead), partial(self.name, 0))

    def name(self, call: int) -> State:
        after = self.after_name(call)
        return InFraming(
            tuple(
                (tool.encode() + after, partial(self.arguments_start, tool, call))
                for tool in self.arguments
            )
        )

    def after_name(self, call: int) -> bytes:
        return self.pack(self.dialect.after_name(self.first_index + call))

    def arguments_start(self, tool: str, call: int) -> State:
        return self.arguments[tool](partial(self.after_arguments, call))

    def after_arguments(self, call: int) -> State:
        """Arguments that are not JSON run through the end of their call."""
        ending = self.pack(self.dialect.ending) if self.dialect.writes_json else b""
        return through(ending, partial(self._after_call, call))

    def _after_call(self, call: int) -> State:
        dialect, name = self.dialect, partial(self.name, call + 1)
        last = self.pack(dialect.after_calls)
        if not self.many_calls:
            return through(last, at_end)
        between = self.pack(dialect.between_calls)
        opening = self.pack(dialect.opening(call + 1, self.first_index))
        if last:
            return InFraming(((between + opening, name), (last, at_end)), between_calls=True)
        # A line break alone is not yet a wish to call again, so the reply may also end after it.
        return _or_end(between, partial(_or_end, opening, name))


def _or_end(text: bytes, then: Then) -> State:
    return InFraming(((text, then),), can_end=True, between_calls=True) if text else then()
