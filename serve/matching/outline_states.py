"""The states of a document that is followed by its outline."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from closer.strings.spelling import BACKSLASH
from serve.matching.codec import SPARE_BYTES
from serve.matching.escapes import BEGINS_NO_KEY
from serve.matching.outline import Member, Value
from serve.matching.states import InFraming, State, Then
from serve.model.arguments import Quote

_MOST_ALTERNATIVES = 32

_EVERY_BYTE = bytes(range(256))
_IN_STRING = _EVERY_BYTE[0x20:].translate(None, SPARE_BYTES)
_BEGINS_NUMBER = b"-0123456789"
_IN_NUMBER = _BEGINS_NUMBER + b"+.eE"
_STRING_BODY = re.compile(rb"""(?:[^"'\\\0-\x1f%s]+|\\.)*+""" % SPARE_BYTES)


class Listed(InFraming):
    """Fixed texts inside a document: keys, listed values and punctuation."""

    __slots__ = ()


@dataclass(frozen=True, eq=False, slots=True)
class ToMember:
    """Ends the branch of a key, and tells the draft proposer what that branch stands for."""

    member: Member
    value: Value
    then: Then

    def __call__(self) -> State:
        return self.then()


@dataclass(frozen=True, eq=False, slots=True)
class ToWord:
    word: bytes
    then: Then

    def __call__(self) -> State:
        return self.then()


@dataclass(frozen=True, eq=False, slots=True)
class ToItem:
    value: Value
    then: Then

    def __call__(self) -> State:
        return self.then()


@dataclass(frozen=True, slots=True)
class InString:
    then: Then
    key: bytes
    """Of the member that it is, or is an item of."""
    quote: Quote
    escaped: bool = False
    can_end = False

    def legal(self) -> bytes:
        return _IN_STRING + self.quote.controls

    def step(self, byte: int) -> State | None:
        if byte not in _IN_STRING and byte not in self.quote.controls:
            return None
        if self.escaped or byte == BACKSLASH:
            return InString(self.then, self.key, self.quote, not self.escaped)
        return self.then() if byte == self.quote.closer[0] else self


@dataclass(frozen=True, slots=True)
class InRawString:
    """One that has no escapes."""

    then: Then
    key: bytes
    opener: bytes
    terminator: bytes
    matched: int = 0
    """How much of the tag in the terminator has been written."""
    can_end = False

    def legal(self) -> bytes:
        return _EVERY_BYTE

    def step(self, byte: int) -> State | None:
        tag = self.terminator.strip()
        recent = tag[: self.matched] + bytes((byte,))
        # No string holds a marker, so one settles that this is the tag.
        if recent == tag or (byte in SPARE_BYTES and tag.startswith(recent)):
            return fixed(self.terminator.partition(recent)[2], self.then)
        while not tag.startswith(recent):
            recent = recent[1:]
        return self if len(recent) == self.matched else replace(self, matched=len(recent))


@dataclass(frozen=True, slots=True)
class BareKey:
    """Before the first byte of a key that is not listed, and that nothing opens."""

    key: State
    barred: bytes = BEGINS_NO_KEY
    can_end = False

    def legal(self) -> bytes:
        return _EVERY_BYTE.translate(None, self.barred + SPARE_BYTES)

    def step(self, byte: int) -> State | None:
        return self.key.step(byte) if byte in self.legal() else None


@dataclass(frozen=True, slots=True)
class InNumber:
    then: Then
    key: bytes
    begun: bool = False

    @property
    def can_end(self) -> bool:
        return self.begun and self.then().can_end

    def legal(self) -> bytes:
        if not self.begun:
            return _BEGINS_NUMBER
        return bytes(dict.fromkeys(_IN_NUMBER + self.then().legal()))

    def step(self, byte: int) -> State | None:
        if not self.begun:
            return InNumber(self.then, self.key, True) if byte in _BEGINS_NUMBER else None
        return self if byte in _IN_NUMBER else self.then().step(byte)


@dataclass(frozen=True, slots=True)
class AnyOf:
    alternatives: tuple[State, ...]
    """The likeliest first."""

    @property
    def can_end(self) -> bool:
        return any(state.can_end for state in self.alternatives)

    def legal(self) -> bytes:
        return bytes(dict.fromkeys(b"".join(state.legal() for state in self.alternatives)))

    def step(self, byte: int) -> State | None:
        onward = [after for state in self.alternatives if (after := state.step(byte))]
        return any_of(onward) if onward else None


@dataclass(frozen=True, slots=True)
class Lenient:
    """In a value that the model may yet write either as the schema has it, or as it likes."""

    expected: State
    other: State

    @property
    def can_end(self) -> bool:
        return self.expected.can_end or self.other.can_end

    def legal(self) -> bytes:
        return bytes(dict.fromkeys(self.expected.legal() + self.other.legal()))

    def step(self, byte: int) -> State | None:
        expected, other = self.expected.step(byte), self.other.step(byte)
        if expected and other and expected != other:
            return Lenient(expected, other)
        return expected or other


@dataclass(frozen=True, slots=True)
class Opening:
    """Before the first byte of a JSON document."""

    tool: str | None
    first: State
    can_end = False

    def legal(self) -> bytes:
        return self.first.legal()

    def step(self, byte: int) -> State | None:
        return self.first.step(byte)


class _Lost:
    """Too many alternatives to follow. From here on, only the cursor constrains the reply."""

    can_end = True

    def legal(self) -> bytes:
        return _EVERY_BYTE

    def step(self, byte: int) -> State:
        return self


LOST = _Lost()


def in_document(state: State) -> bool:
    return type(state) is not InFraming and state is not LOST


def feed(state: State, text: bytes) -> tuple[State | None, tuple[str | None, int] | None]:
    """The state after `text`, and the tool and offset of the last JSON document that it opens."""
    at, opened = 0, None
    after: State | None = state
    while after is not None:
        if isinstance(after, Opening):
            opened = (after.tool, at)
        elif isinstance(after, InString) and not after.escaped:
            at = body.end() if (body := _STRING_BODY.match(text, at)) else at
        elif isinstance(after, InRawString) and not after.matched:
            found = text.find(after.terminator.strip()[:1], at)
            at = len(text) if found < 0 else found
        if at == len(text):
            break
        after, at = after.step(text[at]), at + 1
    return after, opened


def fixed(text: bytes, then: Then) -> State:
    return Listed(((text, then),)) if text else then()


def any_of(states: Iterable[State]) -> State:
    nested = (state.alternatives if isinstance(state, AnyOf) else (state,) for state in states)
    distinct = tuple(dict.fromkeys(state for group in nested for state in group))
    if len(distinct) > _MOST_ALTERNATIVES or LOST in distinct:
        return LOST
    return distinct[0] if len(distinct) == 1 else AnyOf(distinct)
