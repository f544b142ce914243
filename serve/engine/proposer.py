"""Proposes a request's draft tokens: what is forced, and what the model is likely to choose.

Keys mostly come in their declared order, and values are mostly copied from the conversation.
A draft never changes what the model writes, since vLLM's rejection sampler checks each token.
"""

from collections.abc import Iterator
from typing import NamedTuple

from serve.engine.grammar import GuidedGrammar
from serve.engine.graph import Node
from serve.engine.lookup import Continuation, PromptLookup
from serve.matching.guide import Guide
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
)
from serve.matching.states import Branches, InFraming, State

_RECENT_TOKENS = 64
_BYTES_A_TOKEN = 6  # Generous, so that the text of a guess fills a draft.
_LONGEST_REST = 8
"""In steps, between two searches for a string that has not been a copy so far."""
_NUMBER_BYTES = b"-+.0123456789eE"


class _Guess(NamedTuple):
    text: bytes
    odds: float
    onward: State | None
    """None if nothing is known of what follows."""


def least_odds(running: int) -> float:
    """How likely a token must be to be drafted. Its row is nearly free in a step that is almost
    empty, and in a full one it costs as much as any other token."""
    return min(0.5, 0.08 + running / 64)


class DraftProposer:
    def __init__(self, grammar: GuidedGrammar, guide: Guide, guesses: bool) -> None:
        self._grammar = grammar
        self._written = (guide.written or b"").removesuffix(guide.unread)[-_RECENT_TOKENS * 4 :]
        self._skipped = len(guide.pinned)
        self._lookup = PromptLookup(guide.sources) if guesses and guide.sources else None
        self._misses = self._rest = 0

    @property
    def expects_draft(self) -> bool:
        """Whether a draft is likely to follow the tokens that the model is sampling now."""
        node = self._grammar.node
        if isinstance(node.state, InString | InRawString):
            return self._lookup is not None and not self._misses
        return node.state is not None or node.pinned is not None

    def propose(self, most: int, least_odds: float) -> list[int]:
        node, draft = self._grammar.node, list[int]()
        if node.pinned is None and (node.state is None or self._rests(node)):
            return draft
        node = self._follow_pinned(node, draft, most)
        if self._lookup and node.state and len(draft) < most:
            text = self._guess_text(node, draft, (most - len(draft)) * _BYTES_A_TOKEN, least_odds)
            for token in self._grammar.graph.codec.encode(node.unread + text):
                if len(draft) == most or (onward := self._grammar.graph.after(node, token)).stops:
                    break
                draft.append(token)
                node = onward
            self._follow_pinned(node, draft, most)
        return draft

    def _rests(self, node: Node) -> bool:
        if not isinstance(node.state, InString | InRawString):
            self._misses = self._rest = 0
        self._rest = max(0, self._rest - 1)
        return self._rest > 0

    def _follow_pinned(self, node: Node, draft: list[int], most: int) -> Node:
        while node.pinned is not None and len(draft) < most:
            draft.append(node.pinned)
            node = node.edges[node.pinned]
        return node

    def _guess_text(self, node: Node, draft: list[int], most: int, least_odds: float) -> bytes:
        tokens = self._grammar.tokens
        recent = tokens[max(self._skipped, len(tokens) - _RECENT_TOKENS) :] + draft
        written = b"".join(map(self._grammar.graph.codec.spell, recent)) + node.unread
        if len(recent) < _RECENT_TOKENS:
            written = self._written + written
        start, odds, state = len(written), 1.0, node.state
        self._misses *= not draft
        while state is not None and len(written) - start < most:
            for guess in self._guesses(state, written):
                if (odds := odds * guess.odds) < least_odds:
                    return written[start:]
                written, state = written + guess.text, guess.onward
        return written[start:]

    def _guesses(self, state: State, written: bytes) -> Iterator[_Guess]:
        """At least one, and each goes on from the one before."""
        match state:
            case Opening():
                yield _Guess(b"", 1.0, state.first)
            case Lenient():
                yield _expected_text(state.expected)
            case AnyOf():
                yield _Guess(b"", 0.8, state.alternatives[0])
            case InFraming() if state.branches and not state.can_end:
                yield self._among_listed(state, written)
            case InNumber():
                yield from _value(self._number(state, written), b"", state)
            case InString():
                quote = state.quote.closer
                yield from _value(
                    self._string(state.key, _open_string(written, quote)), quote, state
                )
            case InRawString() if state.opener and not state.matched:
                begun = written.rpartition(state.opener)[2]
                yield from _value(self._string(state.key, begun), state.terminator, state)
            case _:
                yield _Guess(b"", 1.0, None)

    def _number(self, state: InNumber, written: bytes) -> Continuation | None:
        assert self._lookup
        if state.begun:
            before = written.rstrip(_NUMBER_BYTES)
            return self._lookup.rest_of_number(written[len(before) :], before)
        if number := self._lookup.unused_number(written):
            return Continuation(number, 0.7, 0.95)
        earlier = self._lookup.earlier(state.key)
        return Continuation(earlier, 0.4, 0.95) if earlier else None

    def _string(self, key: bytes, begun: bytes) -> Continuation | None:
        assert self._lookup
        earlier = self._lookup.earlier(key)
        if earlier and earlier.startswith(begun):
            return Continuation(earlier[len(begun) :], 0.7 if begun else 0.4, 0.9)
        if not begun:
            return None
        rest = self._lookup.rest_of_string(begun)
        self._misses = 0 if rest else self._misses + 1
        self._rest = min(self._misses, _LONGEST_REST)
        return rest

    def _among_listed(self, state: InFraming, written: bytes) -> _Guess:
        index, odds = (0, 1.0)
        if len(state.branches) > 1:
            if not isinstance(state, Listed):  # The tool's name, or whether to call again.
                return _Guess(b"", 1.0, None)
            index, odds = self._likeliest(state.branches, written)
        text, then = state.branches[index]
        return _Guess(text[state.offset :], odds, then())

    def _likeliest(self, branches: Branches, written: bytes) -> tuple[int, float]:
        assert self._lookup
        lookup, ways = self._lookup, [then for _, then in branches]
        can_end = not isinstance(ways[-1], ToMember | ToWord | ToItem)
        for index, way in enumerate(ways):
            if isinstance(way, ToMember):
                if written.count(branches[index][0].strip(b", ")) and can_end:
                    continue
                if way.member.required or not can_end:
                    return index, 0.9
                if self._is_given(way, written):
                    return index, 0.6
            elif isinstance(way, ToItem):
                if not branches[index][0]:
                    return index, 0.9
                if way.value.number and lookup.unused_number(written):
                    return index, 0.7
            elif (
                isinstance(way, ToWord) and way.word[:1] == b'"' and lookup.mentions(way.word[1:-1])
            ):
                return index, 0.8
        return (len(ways) - 1, 0.6) if can_end else (0, 1 / len(ways))

    def _is_given(self, way: ToMember, written: bytes) -> bool:
        """Whether the conversation seems to give a value for this optional key."""
        assert self._lookup
        lookup = self._lookup
        if way.value.number:
            return lookup.unused_number(written) is not None
        names = (way.member.key, *(word for word in way.value.words if word.startswith(b'"')))
        return any(lookup.mentions(name[1:-1].replace(b"_", b" ")) for name in names)


def _expected_text(state: State) -> _Guess:
    """What a strict outline would force, up to the next choice."""
    text = b""
    while isinstance(state, Listed) and len(legal := state.legal()) == 1:
        text, state = text + legal, state.step(legal[0]) or state
    return _Guess(text, 1.0, state)


def _open_string(written: bytes, quote: bytes) -> bytes:
    """What follows the last quote that is not escaped."""
    unescaped = written.replace(b"\\\\", b"__").replace(b"\\" + quote, b"__")
    return written[unescaped.rfind(quote) + 1 :]


def _value(
    rest: Continuation | None, terminator: bytes, state: InNumber | InString | InRawString
) -> Iterator[_Guess]:
    if rest is None:
        yield _Guess(b"", 1.0, None)
        return
    yield _Guess(rest.text, rest.odds, None)
    yield _Guess(terminator, rest.ends, state.then())
