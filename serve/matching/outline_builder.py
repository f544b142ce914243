"""Turns an outline into states, as they are reached.

Each is built once for its place, so that paths which meet again share their states.
"""

from functools import cache, partial

from closer.strings.spelling import BACKSLASH, QUOTE
from serve.matching.outline import ANY, ROOT, SCALAR, Member, Object, Outline, Value
from serve.matching.outline_states import (
    LOST,
    AnyOf,
    BareKey,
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
from serve.model.arguments import ArgumentSyntax, Quote, Style


class OutlineBuilder:
    def __init__(
        self, outline: Outline, separators: tuple[str, str], syntax: ArgumentSyntax | None
    ) -> None:
        """Without `syntax`, the document is JSON."""
        self._outline = outline
        self._syntax = syntax
        self._nested = (syntax and syntax.nested) or Style.json(separators)

    def document(self, tool: str | None, then: Then) -> State:
        if (syntax := self._syntax) is None:
            return Opening(tool, self._value(self._nested, ROOT, b"", cache(then)))
        then, objects = cache(then), self._outline[ROOT].objects
        ways = [self._members(syntax.top, each, (syntax.ending, then)) for each in objects]
        if syntax.no_arguments and not all(any(m.required for m in o.members) for o in objects):
            ways.append(fixed(syntax.no_arguments + syntax.ending, then))
        return any_of(ways)

    def _value(self, style: Style, index: int, key: bytes, then: Then) -> State:
        value = self._outline[index]
        expected = self._one_of(style, value, key, then)
        return (
            Lenient(expected, self._one_of(style, SCALAR, key, then)) if value.lenient else expected
        )

    def _one_of(self, style: Style, value: Value, key: bytes, then: Then) -> State:
        usual = style.strings[0]
        strings = [word for word in value.words if word[0] == QUOTE]
        free = value.string or not all(is_plain(word, usual) for word in strings)
        if free and not usual.opener:  # Any other value may be a string too.
            return InRawString(then, key, style.keys[0].closer, usual.closer)
        closer = style.others.closer

        def listed(quote: Quote) -> Branches:
            string: Then = cache(partial(_in_string, quote, key, then))
            branches = [(quote.opener, string)] * free
            for word in value.words:
                if word[0] == QUOTE:
                    texts = [] if free else [quote.around(word)]
                else:
                    opener = style.opener_of(word)
                    texts = [opener + s[word] + closer for s in style.literals if quote == usual]
                branches += [(text, ToWord(word, then)) for text in texts]
            return tuple(branches)

        words = [Listed(branches) for branches in map(listed, style.strings) if branches]
        after = cache(partial(fixed, closer, then)) if closer else then
        unlisted, others = self._unlisted(value, key, after), list[State]()
        for opener, first in style.openers.items():
            if ways := [way for way in unlisted if way.legal()[:1] in first]:
                others += [fixed(opener, cache(partial(any_of, ways)))] if opener else ways
        # A string is likelier than the other types, and null less likely.
        return any_of([*words, *others] if free else [*others, *words])

    def _unlisted(self, value: Value, key: bytes, then: Then) -> list[State]:
        """A number, an object or an array."""
        ways: list[State] = [InNumber(then, key)] * value.number
        for each in value.objects:
            ways.append(
                fixed(b"{", cache(partial(self._members, self._nested, each, (b"}", then))))
            )
        if value.items is not None:
            ways.append(fixed(b"[", cache(partial(self._array, value.items, key, then))))
        return ways

    def _array(self, items: int, key: bytes, then: Then) -> State:
        style = self._nested
        item = ToItem(self._outline[items], cache(lambda: self._value(style, items, key, after)))
        after = cache(lambda: Listed(((style.comma, item), (b"]", then))))
        return Listed(((b"", item), (b"]", then)))

    def _members(self, style: Style, outline: Object, end: tuple[bytes, Then]) -> State:
        """An open object does not track its keys, or each would double the alternatives."""
        usual = style.keys[0]
        if usual.escapes and not all(is_plain(member.key, usual) for member in outline.members):
            outline = Object()
        members = list(outline.members)
        if self._syntax and self._syntax.sorted_keys:  # Drafts take them in this order.
            members.sort(key=lambda member: member.key.lower())

        @cache
        def after(seen: frozenset[bytes]) -> Then:
            return cache(partial(choose, seen, style.comma))

        def to(member: Member, seen: frozenset[bytes]) -> ToMember:
            onward = after(seen | {member.key} if outline.closed else seen)
            state = cache(partial(self._value, style, member.value, member.key, onward))
            return ToMember(member, self._outline[member.value], state)

        def choose(seen: frozenset[bytes], comma: bytes) -> State:
            left = [to(member, seen) for member in members if member.key not in seen]
            branches = tuple(
                (comma + quote.around(way.member.key) + style.colon, way)
                for quote in style.keys
                for way in left
            )
            if not outline.closed:
                others = self._other_keys(style, comma, after(seen), outline.free)
                return AnyOf((Listed((*branches, end)), Listed(others)))
            lacks_one = any(way.member.required for way in left)
            return Listed(branches if lacks_one else (*branches, end))

        return choose(frozenset(), b"")

    def _other_keys(self, style: Style, comma: bytes, then: Then, free: bool) -> Branches:
        value = cache(partial(self._value, style, ANY, b"", then))
        colon = cache(partial(fixed, style.colon, value))

        def key(quote: Quote) -> State:
            inside = _in_string(quote, b"", colon)
            return inside if quote.opener else BareKey(inside if free else LOST)

        return tuple((comma + quote.opener, cache(partial(key, quote))) for quote in style.keys)


def _in_string(quote: Quote, key: bytes, then: Then) -> State:
    if quote.escapes:
        return InString(then, key, quote)
    return InRawString(then, key, quote.opener, quote.closer)


def is_plain(word: bytes, quote: Quote) -> bool:
    """Whether a listed string has one spelling, and holds nothing that could end it."""
    if quote.escapes is None:
        return quote.closer.strip()[:1] not in word
    return quote.escapes == "json" or not (BACKSLASH in word or b"'" in word)
