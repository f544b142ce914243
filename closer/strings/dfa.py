"""Minimal deterministic automata over characters."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from cachetools import LRUCache, cached

from closer import work
from closer.errors import InexactError
from closer.limits import MAX_PATTERN_STATES, MAX_PATTERN_STEPS
from closer.strings import charset
from closer.strings.charset import CharSet

State = TypeVar("State", bound=Hashable)

CACHED_BYTES = 32 * 2**20
"""Of the automata of patterns, and as many of their products."""


def too_large() -> InexactError:
    reason = "needs too large an automaton; shorten its counted repeats, or use maxLength"
    return InexactError(reason, MAX_PATTERN_STEPS)


class Dfa:
    """A complete automaton that starts in state 0. `table[state][letter]` is the next state.

    A letter indexes `alphabet`, whose sets partition the characters. `cost` is the number of
    steps it took to build, which a compile is charged whether or not it was cached.
    `size` bounds the bytes that it holds, with its graph.
    """

    def __init__(
        self,
        alphabet: Sequence[CharSet],
        table: Sequence[Sequence[int]],
        accepting: Sequence[bool],
        cost: int = 0,
    ) -> None:
        self.alphabet = alphabet
        self.table = table
        self.accepting = accepting
        self.cost = cost
        spans = sorted((low, letter) for letter, chars in enumerate(alphabet) for low, _ in chars)
        self._starts = [low for low, _ in spans]
        self._letters = [letter for _, letter in spans]
        targets = sum(len(set(row)) for row in table)
        self.size = 4096 + 200 * len(spans) + 300 * targets
        self.size += len(table) * (800 + 8 * len(alphabet) + 32 * len(spans))

    def step(self, state: int, char: int) -> int:
        return self.table[state][self._letters[bisect_right(self._starts, char) - 1]]

    def matches(self, text: str) -> bool:
        state = 0
        for char in text:
            state = self.step(state, ord(char))
        return self.accepting[state]


EVERYTHING = Dfa([charset.ANY], [[0]], [True])


def explore(
    alphabet: Sequence[CharSet],
    start: State,
    successors: Callable[[State], Sequence[State]],
    accepts: Callable[[State], bool],
) -> Dfa:
    """The minimal automaton for the states reachable from `start`."""
    numbers = {start: 0}
    states = [start]
    table = []
    for state in states:
        work.report()
        row = []
        for target in successors(state):
            number = numbers.setdefault(target, len(states))
            if number == len(states):
                states.append(target)
            row.append(number)
        table.append(row)
        if len(states) > MAX_PATTERN_STATES or 2 * len(states) * len(row) > MAX_PATTERN_STEPS:
            raise too_large()
    accepting = [accepts(state) for state in states]
    block_of = _equivalent_states(table, accepting)
    first: dict[int, int] = {}
    for number, block in enumerate(block_of):
        first.setdefault(block, number)
    renumbered = {block: number for number, block in enumerate(first)}
    rows = [[renumbered[block_of[target]] for target in table[old]] for old in first.values()]
    columns: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for chars, column in zip(alphabet, zip(*rows, strict=True), strict=True):
        columns.setdefault(column, []).extend(chars)
    return Dfa(
        [charset.union(ranges) for ranges in columns.values()],
        list(zip(*columns, strict=True)),
        [accepting[old] for old in first.values()],
        cost=2 * len(table) * len(alphabet),
    )


def product(left: Dfa, right: Dfa, *, matching: bool) -> Dfa:
    """The strings of `left` that `right` accepts or, without `matching`, rejects."""
    if left is EVERYTHING and matching:
        return right
    return _product(left, right, matching)[0]


def _size(held: Sequence[Dfa]) -> int:
    return sum(dfa.size for dfa in held)


@cached(LRUCache(CACHED_BYTES, _size), lock=threading.Lock())
def _product(left: Dfa, right: Dfa, matching: bool) -> tuple[Dfa, Dfa, Dfa]:
    """With its factors, which the cache holds too."""
    groups = charset.partition([*left.alphabet, *right.alphabet])
    letters = [(min(held), max(held) - len(left.alphabet)) for held in groups]

    def successors(pair: tuple[int, int]) -> list[tuple[int, int]]:
        left_row, right_row = left.table[pair[0]], right.table[pair[1]]
        return [(left_row[a], right_row[b]) for a, b in letters]

    def accepts(pair: tuple[int, int]) -> bool:
        return left.accepting[pair[0]] and right.accepting[pair[1]] == matching

    return explore(list(groups.values()), (0, 0), successors, accepts), left, right


def _equivalent_states(table: list[list[int]], accepting: list[bool]) -> list[int]:
    """Hopcroft's algorithm: for each state, the block of those that accept the same strings."""
    sources: list[dict[int, list[int]]] = [{} for _ in table]
    for state, row in enumerate(table):
        for letter, target in enumerate(row):
            sources[target].setdefault(letter, []).append(state)
    block_of = [int(accepts) for accepts in accepting]
    blocks = [{s for s, block in enumerate(block_of) if block == side} for side in (0, 1)]
    splitters = [0, 1]
    while splitters:
        work.report()
        entering: dict[int, list[int]] = {}
        for target in blocks[splitters.pop()]:
            for letter, states in sources[target].items():
                entering.setdefault(letter, []).extend(states)
        for states in entering.values():
            touched: dict[int, set[int]] = {}
            for state in states:
                touched.setdefault(block_of[state], set()).add(state)
            for block, part in touched.items():
                if len(part) == len(blocks[block]):
                    continue
                smaller = part if 2 * len(part) <= len(blocks[block]) else blocks[block] - part
                blocks[block] -= smaller
                for state in smaller:
                    block_of[state] = len(blocks)
                splitters.append(len(blocks))
                blocks.append(smaller)
    return block_of
