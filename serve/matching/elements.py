"""Follows arguments in which every value, at any depth, is an element named after its key."""

from functools import cache, partial

from serve.matching import readings
from serve.matching.outline import ANY, Value
from serve.matching.outline_builder import OutlineBuilder, is_plain
from serve.matching.outline_states import (
    AnyOf,
    BareKey,
    InNumber,
    InRawString,
    Listed,
    ToItem,
    ToWord,
    any_of,
    fixed,
)
from serve.matching.readings import Json, Reading, Readings, String, Tag, spelled
from serve.matching.states import Branches, State, Then
from serve.model.arguments import ElementSyntax, Style

_BEGINS_CLOSING_TAG = b"/"


class ElementReadings(Readings):
    """An element does not say what it holds. Where the schema leaves that open, an empty one is a
    string, and one that begins with an item is an array."""

    _syntax: ElementSyntax

    def _member(self, style: Style, then: readings.Then, due: Json) -> list[Reading]:
        def value(name: bytes, closed: Json) -> list[Reading]:
            return spelled(self._colon, b"", partial(self._element, name, then), closed)

        def name(opened: Json) -> list[Reading]:
            key = String(opened, style.keys[0].closer, then, begins_no_key=_BEGINS_CLOSING_TAG)
            return key._replace(then_with_text=value).or_its_end()

        return spelled(b'"', style.keys[0].opener, name, due)

    def _item(self, _: Style, then: readings.Then, due: Json) -> list[Reading]:
        syntax = self._syntax
        inside = partial(self._element, syntax.item, then)
        if not due.cursor.legal_bytes().strip(b"]"):
            return []
        return [Tag(due, syntax.opening(syntax.item), inside, decisive=True, origin=due.cursor)]

    def _element(self, name: bytes, then: readings.Then, due: Json) -> list[Reading]:
        closing, style = self._syntax.closing(name), self._syntax.top
        found: list[Reading] = [readings.Value(due, closing, then, first=b"-0123456789tfn")]
        if opened := due.plus(b'"'):
            found += String(opened, closing, then).or_its_end()

        def end(bracket: bytes, written: Json) -> list[Reading]:
            fed = written.plus(bracket)
            return [Tag(fed, closing, then, decisive=True, origin=written.cursor)] if fed else []

        for opens, each, closes in ((b"[", self._item, b"]"), (b"{", self._member, b"}")):
            found += spelled(
                opens, b"", partial(self._series, style, each, partial(end, closes)), due
            )
        return found


class ElementOutlineBuilder(OutlineBuilder):
    _syntax: ElementSyntax

    def _one_of(self, style: Style, value: Value, key: bytes, then: Then) -> State:
        syntax, quote = self._syntax, style.keys[0]
        closing = syntax.closing(quote.spell(key[1:-1]))
        if not key:  # One that is not listed is not remembered, so any name closes it.
            closing = closing.removesuffix(quote.closer)
            then = cache(partial(InRawString, then, b"", b"", quote.closer))
        plain = style.strings[0]._replace(closer=closing)
        strings = [word for word in value.words if word.startswith(b'"')]
        ways: list[State] = []
        if value.string or not all(is_plain(word, plain) for word in strings):
            ways.append(InRawString(then, key, quote.closer, closing))
        else:
            texts = {w: plain.around(w) if w in strings else w + closing for w in value.words}
            words = tuple((text, ToWord(word, then)) for word, text in texts.items())
            ways += [InNumber(cache(partial(fixed, closing, then)), key)] * value.number
            ways += [Listed(words)] * bool(words)
        if value.items is not None:
            ways.append(self._items(style, value.items, closing, then))
        ways += [self._members(style, each, (closing, then)) for each in value.objects]
        return any_of(ways)

    def _items(self, style: Style, items: int, closing: bytes, then: Then) -> State:
        name = self._syntax.item
        inside = cache(lambda: self._value(style, items, b'"%s"' % name, after))
        item = (self._syntax.opening(name), ToItem(self._outline[items], inside))
        after = cache(lambda: Listed((item, (closing, then))))
        return AnyOf((Listed((item,)), fixed(closing, then)))

    def _other_keys(self, style: Style, comma: bytes, then: Then, free: bool) -> Branches:
        quote, value = style.keys[0], cache(partial(self._value, style, ANY, b"", then))
        key = BareKey(InRawString(value, b"", b"", quote.closer), _BEGINS_CLOSING_TAG * free)
        return ((quote.opener, lambda: key),)
