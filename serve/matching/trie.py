"""Asks a state which tokens may come next, by walking the sorted vocabulary."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

import numpy as np

from grammar_service.vocabulary import Vocabulary
from serve.matching.codec import SPARE
from serve.matching.states import State

_WALK_STEPS = 96
"""Enough to be exact among keys, names and enum values. Inside a string it is not, and there
the automaton narrows what the walk leaves open."""
_EXTENSION_STEPS = 256
_NODES_KEPT = 2**14


class TokenTrie:
    def __init__(self, vocabulary: Vocabulary) -> None:
        ids = sorted(
            (
                id_
                for id_, token in enumerate(vocabulary.tokens)
                if token and not SPARE.search(token)
            ),
            key=vocabulary.tokens.__getitem__,
        )
        self._tokens = [vocabulary.tokens[id_] for id_ in ids]
        self._ids = np.array(ids)
        self._stop_ids = list(vocabulary.stop_ids)
        self._onward = lru_cache(_NODES_KEPT)(self._find_onward)
        self._mask_bits = -(-len(vocabulary.tokens) // 32) * 32

    def mask(self, held_back: bytes, state: State, markers: Sequence[int] = ()) -> bytes:
        """One bit for each token that may come next, when `held_back` leads up to `state`.

        No legal token is left out, and each token let in makes progress: it is part of
        `held_back`, or goes on from it with a legal byte. `markers` are let in as they are."""
        allowed = np.zeros(self._mask_bits, dtype=np.bool_)
        allowed[self._stop_ids] = state.can_end and not held_back
        allowed[list(markers)] = True
        for length in range(1, len(held_back) + 1):
            allowed[self._ids[self._equal_to(held_back[:length])]] = True

        frontier = deque(self._branches(held_back, state))
        if len(frontier) <= _WALK_STEPS:
            allowed[self._walk(frontier, _WALK_STEPS)] = True
        if frontier:
            allowed[np.concatenate([self._ids[unexplored] for _, _, unexplored in frontier])] = True
        return np.packbits(allowed, bitorder="little").tobytes()

    def without(self, banned: Iterable[int]) -> bytes:
        """The mask that lets in every other token."""
        allowed = np.ones(self._mask_bits, dtype=np.bool_)
        allowed[list(banned)] = False
        return np.packbits(allowed, bitorder="little").tobytes()

    def spans_edge(self, forced_tail: bytes, state: State) -> bool:
        """Whether some token begins with `forced_tail` and goes on legally from `state`."""
        pending = self._branches(forced_tail, state)
        while pending:
            prefix, before, tokens = pending.pop()
            if self._tokens[tokens.start] == prefix:
                return True
            if after := before.step(prefix[-1]):
                pending += self._branches(prefix, after)
        return False

    def extensions(self, tail: bytes, state: State, barred: Container[int], most: int) -> list[int]:
        """The commonest tokens that begin with `tail` and go on legally, not by a `barred` byte."""
        frontier = deque(b for b in self._branches(tail, state) if b[0][-1] not in barred)
        # A tokenizer learns the commonest first.
        return sorted(self._walk(frontier, _EXTENSION_STEPS))[:most]

    def _walk(self, frontier: deque[tuple[bytes, State, slice]], steps: int) -> list[int]:
        """The legal tokens met in so many steps, shortest first. The rest stays in `frontier`."""
        found = []
        for _ in range(steps):
            if not frontier:
                break
            prefix, before, tokens = frontier.popleft()
            found += self._ids[self._equal_to(prefix, tokens.start, tokens.stop)].tolist()
            if after := before.step(prefix[-1]):
                frontier.extend(self._branches(prefix, after))
        return found

    def _branches(self, prefix: bytes, state: State) -> list[tuple[bytes, State, slice]]:
        """Each legal byte that some token has after `prefix`, with the range of those tokens."""
        if not (onward := self._onward(prefix)):
            return []
        found = filter(None, map(onward.get, state.legal()))
        return [(longer, state, tokens) for longer, tokens in found]

    def _find_onward(self, prefix: bytes) -> dict[int, tuple[bytes, slice]]:
        """A node of the vocabulary's trie: by next byte, the longer prefix and its tokens."""
        start = self._equal_to(prefix).stop
        stop = self._starting_with(prefix, start, len(self._tokens)).stop
        onward = {}
        while start < stop:
            longer = self._tokens[start][: len(prefix) + 1]
            end = bisect_right(
                self._tokens, longer, start, stop, key=lambda t: t[: len(prefix) + 1]
            )
            onward[longer[-1]], start = (longer, slice(start, end)), end
        return onward

    def _starting_with(self, prefix: bytes, low: int, high: int) -> slice:
        start = bisect_left(self._tokens, prefix, low, high)
        # No UTF-8 text has the byte 0xFF, so it sorts after every continuation.
        return slice(start, bisect_left(self._tokens, prefix + b"\xff", start, high))

    def _equal_to(self, token: bytes, low: int = 0, high: int | None = None) -> slice:
        start = bisect_left(self._tokens, token, low, high)
        return slice(start, bisect_right(self._tokens, token, start, high))
