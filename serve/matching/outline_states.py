"""The states of a document that is followed by its outline.

Each is built once for its place, so that paths which meet again share their states.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

from closer.strings.spelling import BACKSLASH, QUOTE, unspell
from serve.matching.codec import SPARE_BYTES
from serve.matching.outline import ANY, ROOT, Member, Object, Outline, Value
from serve.matching.states import Branches, InFraming, State, Then
from serve.matching.tags import PYTHON_LITERALS, TagSyntax

_MOST_ALTERNATIVES = 32

_EVERY_BYTE = bytes(range(256))
_IN_STRING = _EVERY_BYTE[0x20:].translate(None, SPARE_BYTES)
_BEGINS_NUMBER = b"-0123456789"
_IN_NUMBER = _BEGINS_NUMBER + b"+.eE"
_STRING_BODY = re.compile(rb'(?:[^"\\\0-\x1f%s]+|\\.)*+' % SPARE_BYTES)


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
    escaped: bool = False
    can_end = False

    def legal(self) -> bytes:
        return _IN_STRING

    def step(self, byte: int) -> State | None:
        if byte not in _IN_STRING:
            return None
        if self.escaped or byte == BACKSLASH:
            return InString(self.then, self.key, not self.escaped)
        return self.then() if byte == QUOTE else self


@dataclass(frozen=True, slots=True)
class InRawString:
    """A tagged string, which has no quotes or escapes."""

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
        if recent == tag:
            return _fixed(self.terminator.partition(tag)[2], self.then)
        while not tag.startswith(recent):
            recent = recent[1:]
        return self if len(recent) == self.matched else replace(self, matched=len(recent))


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
        return _any_of(onward) if onward else None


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


class OutlineStates:
    def __init__(self, outline: Outline, separators: tuple[str, str]) -> None:
        self._outline = outline
        self._comma, self._colon = (separator.encode() for separator in separators)

    def json(self, tool: str | None, then: Then) -> State:
        return Opening(tool, self._value(ROOT, b"", cache(then)))

    def tagged(self, tags: TagSyntax, then: Then) -> State:
        then = cache(then)

        def key(member: Member, first: bool) -> bytes:
            return tags.before_key + unspell(member.key).encode() + tags.before_value

        def other(first: bool, after: Then) -> Branches:
            value = cache(partial(self._tagged_value, tags, ANY, b"", after))
            name = InRawString(value, b"", tags.before_key, tags.before_value)
            return ((tags.before_key, lambda: name),)

        value, end = partial(self._tagged_value, tags), (tags.ending, then)
        objects = self._outline[ROOT].objects
        return _any_of(self._members(each, key, value, other, end) for each in objects)

    def _value(self, index: int, key: bytes, then: Then) -> State:
        value = self._outline[index]
        words = [(word, ToWord(word, then)) for word in value.words]
        string = [(b'"', cache(partial(InString, then, key)))] * value.string
        return self._one_of(value, key, then, (*string, *words))

    def _tagged_value(self, tags: TagSyntax, index: int, key: bytes, then: Then) -> State:
        value, terminator = self._outline[index], tags.after_value
        # Only the cursor can tell whether a tag in a listed string ends it.
        if value.string or any(terminator.strip()[:1] in word for word in value.words):
            return InRawString(then, key, tags.before_value, terminator)
        spellings = [(word, word) for word in value.words]
        if tags.python_literals:
            spellings += [(w, PYTHON_LITERALS[w]) for w in value.words if w in PYTHON_LITERALS]
        words = tuple(
            (
                (unspell(text).encode() if text[0] == QUOTE else text) + terminator,
                ToWord(word, then),
            )
            for word, text in spellings
        )
        return self._one_of(value, key, cache(partial(_fixed, terminator, then)), words)

    def _one_of(self, value: Value, key: bytes, then: Then, listed: Branches) -> State:
        ways: list[State] = [InNumber(then, key)] * value.number
        ways += [_fixed(b"{", cache(partial(self._object, each, then))) for each in value.objects]
        if value.items is not None:
            ways.append(_fixed(b"[", cache(partial(self._array, value.items, key, then))))
        # A string is likelier than the other types, and null less likely.
        ways.insert(0 if value.string else len(ways), Listed(listed))
        return _any_of(ways if listed else ways[:-1])

    def _array(self, items: int, key: bytes, then: Then) -> State:
        item = ToItem(self._outline[items], cache(lambda: self._value(items, key, after)))
        after = cache(lambda: Listed(((self._comma, item), (b"]", then))))
        return Listed(((b"", item), (b"]", then)))

    def _object(self, outline: Object, then: Then) -> State:
        def key(member: Member, first: bool) -> bytes:
            return (b"" if first else self._comma) + member.key + self._colon

        def other(first: bool, after: Then) -> Branches:
            value = cache(partial(self._value, ANY, b"", after))
            name = InString(cache(partial(_fixed, self._colon, value)), b"")
            return (((b"" if first else self._comma) + b'"', lambda: name),)

        return self._members(outline, key, self._value, other, (b"}", then))

    def _members(
        self,
        outline: Object,
        key: Callable[[Member, bool], bytes],
        value: Callable[[int, bytes, Then], State],
        other: Callable[[bool, Then], Branches],
        end: tuple[bytes, Then],
    ) -> State:
        """An open object does not track its keys, or each would double the alternatives."""

        @cache
        def after(seen: frozenset[bytes]) -> Then:
            return cache(partial(choose, seen, False))

        def to(member: Member, seen: frozenset[bytes]) -> ToMember:
            onward = after(seen | {member.key} if outline.closed else seen)
            state = cache(partial(value, member.value, member.key, onward))
            return ToMember(member, self._outline[member.value], state)

        def choose(seen: frozenset[bytes], first: bool) -> State:
            left = [member for member in outline.members if member.key not in seen]
            branches = tuple((key(member, first), to(member, seen)) for member in left)
            if not outline.closed:
                return AnyOf((Listed((*branches, end)), Listed(other(first, after(seen)))))
            lacks_one = any(member.required for member in left)
            return Listed(branches if lacks_one else (*branches, end))

        return choose(frozenset(), True)


def _fixed(text: bytes, then: Then) -> State:
    return Listed(((text, then),)) if text else then()


def _any_of(states: Iterable[State]) -> State:
    nested = (state.alternatives if isinstance(state, AnyOf) else (state,) for state in states)
    distinct = tuple(dict.fromkeys(state for group in nested for state in group))
    if len(distinct) > _MOST_ALTERNATIVES or LOST in distinct:
        return LOST
    return distinct[0] if len(distinct) == 1 else AnyOf(distinct)
