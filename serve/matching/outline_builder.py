"""Turns an outline into states, as they are reached.

Each is built once for its place, so that paths which meet again share their states.
"""

from collections.abc import Callable
from functools import cache, partial

from closer.strings.spelling import QUOTE, unspell
from serve.matching.outline import ANY, ROOT, SCALAR, Member, Object, Outline, Value
from serve.matching.outline_states import (
    AnyOf,
    InNumber,
    InRawString,
    InString,
    Lenient,
    Listed,
    Opening,
    ToItem,
    ToMember,
    ToWord,
    any_of,
    fixed,
)
from serve.matching.states import Branches, State, Then
from serve.matching.tags import PYTHON_LITERALS, TagSyntax


class OutlineBuilder:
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
        return any_of(self._members(each, key, value, other, end) for each in objects)

    def _value(self, index: int, key: bytes, then: Then) -> State:
        value = self._outline[index]
        expected = self._json_value(value, key, then)
        return Lenient(expected, self._json_value(SCALAR, key, then)) if value.lenient else expected

    def _json_value(self, value: Value, key: bytes, then: Then) -> State:
        words = [(word, ToWord(word, then)) for word in value.words]
        string = [(b'"', cache(partial(InString, then, key)))] * value.string
        return self._one_of(value, key, then, (*string, *words))

    def _tagged_value(self, tags: TagSyntax, index: int, key: bytes, then: Then) -> State:
        value, terminator = self._outline[index], tags.after_value
        raw = InRawString(then, key, tags.before_value, terminator)
        # Only the cursor can tell whether a tag in a listed string ends it.
        if value.string or any(terminator.strip()[:1] in word for word in value.words):
            return raw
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
        expected = self._one_of(value, key, cache(partial(fixed, terminator, then)), words)
        return Lenient(expected, raw) if value.lenient else expected

    def _one_of(self, value: Value, key: bytes, then: Then, listed: Branches) -> State:
        ways: list[State] = [InNumber(then, key)] * value.number
        ways += [fixed(b"{", cache(partial(self._object, each, then))) for each in value.objects]
        if value.items is not None:
            ways.append(fixed(b"[", cache(partial(self._array, value.items, key, then))))
        # A string is likelier than the other types, and null less likely.
        ways.insert(0 if value.string else len(ways), Listed(listed))
        return any_of(ways if listed else ways[:-1])

    def _array(self, items: int, key: bytes, then: Then) -> State:
        item = ToItem(self._outline[items], cache(lambda: self._value(items, key, after)))
        after = cache(lambda: Listed(((self._comma, item), (b"]", then))))
        return Listed(((b"", item), (b"]", then)))

    def _object(self, outline: Object, then: Then) -> State:
        def key(member: Member, first: bool) -> bytes:
            return (b"" if first else self._comma) + member.key + self._colon

        def other(first: bool, after: Then) -> Branches:
            value = cache(partial(self._value, ANY, b"", after))
            name = InString(cache(partial(fixed, self._colon, value)), b"")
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
