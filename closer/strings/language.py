"""An automaton together with limits on length, and the cheapest way to finish in both."""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from closer import work
from closer.caches import weak_cache
from closer.errors import InexactError
from closer.limits import MAX_PATTERN_STEPS
from closer.strings import charset, spelling
from closer.strings.charset import CharSet
from closer.strings.dfa import EVERYTHING, Dfa

NEVER = 1 << 62
PLENTY = 1 << 40  # More values than any document holds.
_PATH_STEPS = 40


class Edge(NamedTuple):
    cheapest: bytes
    chars: CharSet
    target: int


class Graph:
    """An automaton's live edges, and each state's distance from a match."""

    def __init__(self, dfa: Dfa) -> None:
        firsts = [next(spelling.cheapest_first(chars)) for chars in dfa.alphabet]
        self._table, self._alphabet, self._accepting = dfa.table, dfa.alphabet, dfa.accepting
        self._letters = sorted(range(len(firsts)), key=lambda n: spelling.oddness(firsts[n]))
        self._spelled = [spelling.usual(char) for char in firsts]
        self._edges: dict[int, list[Edge]] = {}
        self._widths: dict[int, dict[int, int]] = {}
        self._sources: list[dict[int, int]] = [{} for _ in dfa.table]
        for state, row in enumerate(dfa.table):
            for letter in self._letters:
                self._sources[row[letter]].setdefault(state, len(self._spelled[letter]))
        self.chars_left = self._distances(in_bytes=False)
        self.bytes_left = self._distances(in_bytes=True)

    def edges(self, state: int) -> list[Edge]:
        """Cheapest first."""
        if state not in self._edges:
            row, alphabet = self._table[state], self._alphabet
            letters: dict[int, list[int]] = {}
            for letter in self._letters:
                if self.chars_left[row[letter]] < NEVER:
                    letters.setdefault(row[letter], []).append(letter)
            edges = []
            for target, alike in letters.items():
                chars = charset.union(span for letter in alike for span in alphabet[letter])
                edges.append(Edge(self._spelled[alike[0]], chars, target))
            work.spend(len(row) // 4 + sum(len(edge.chars) for edge in edges))
            self._edges[state] = edges
        return self._edges[state]

    def widths(self, state: int) -> dict[int, int]:
        """How many characters lead to each next state."""
        if state not in self._widths:
            self._widths[state] = {e.target: charset.size(e.chars) for e in self.edges(state)}
        return self._widths[state]

    def _distances(self, *, in_bytes: bool) -> list[int]:
        distances = [NEVER] * len(self._sources)
        queue = [(0, state) for state, accepts in enumerate(self._accepting) if accepts]
        while queue:
            distance, state = heapq.heappop(queue)
            if distances[state] == NEVER:
                distances[state] = distance
                for source, size in self._sources[state].items():
                    heapq.heappush(queue, (distance + (size if in_bytes else 1), source))
        return distances


_GRAPHS: WeakKeyDictionary[Dfa, Graph] = WeakKeyDictionary()


def graph_of(dfa: Dfa) -> Graph:
    """It lives as long as the automaton."""
    return _GRAPHS.get(dfa) or _GRAPHS.setdefault(dfa, Graph(dfa))


class Language:
    """The strings that `dfa` accepts and that have `least` to `most` characters.

    A position in it is a state and a length. `patterns` are ones that every member matches.
    """

    def __init__(
        self, dfa: Dfa, least: int = 0, most: int | None = None, patterns: tuple[str, ...] = ()
    ) -> None:
        self.dfa = dfa
        self.least = least
        self.most = NEVER - 1 if most is None else most
        self.bounded = most is not None
        self.patterns = patterns
        self.free = dfa is EVERYTHING
        self.graph = graph_of(dfa)
        self._costs: dict[tuple[int, int], int] = {}
        self.shortest_keys: dict[int, list[tuple[bytes, str]]] = {}
        self.size = 0 if self.free else 2 * least * len(dfa.table)
        if self.size > MAX_PATTERN_STEPS:
            raise InexactError("is too large to combine with so long a minLength; lower that")

    def matches(self, text: str) -> bool:
        return self.least <= len(text) <= self.most and self.dfa.matches(text)

    def accepts(self, state: int, length: int) -> bool:
        return length >= self.least and self.dfa.accepting[state]

    def cost(self, state: int, length: int) -> int:
        """The fewest bytes that finish a string from here, or NEVER."""
        known = self._known_cost(state, length)
        if known is not None:
            return known
        stack = [(state, length)]
        while stack:
            here, size = stack[-1]
            floor = max(self.graph.bytes_left[here], self.least - size)
            best, edges = NEVER, self.graph.edges(here)
            work.spend(2 + len(edges))
            for edge in edges:
                onward = self._known_cost(edge.target, size + 1)
                if onward is None:
                    stack.append((edge.target, size + 1))
                    break
                best = min(best, len(edge.cheapest) + onward)
                if best <= floor:
                    self._costs[stack.pop()] = best
                    break
            else:
                self._costs[stack.pop()] = best
        return self._costs[state, length]

    def edges(self, state: int, length: int) -> list[Edge]:
        """The edges after which the string can still be finished."""
        edges = self.graph.edges(state)
        work.spend(1 + len(edges) // 2)
        return [edge for edge in edges if self.cost(edge.target, length + 1) < NEVER]

    def ending(self, state: int, length: int) -> bytes:
        """A cheapest way to finish, without the quote."""
        left = self.cost(state, length)
        if self.free:
            return b"a" * left
        work.spend(left)
        parts = []
        while left:
            length += 1
            for edge in self.graph.edges(state):
                if len(edge.cheapest) + self.cost(edge.target, length) == left:
                    break
            parts.append(edge.cheapest)
            state, left = edge.target, left - len(edge.cheapest)
        return b"".join(parts)

    def endings(self, state: int, length: int, pending: bytes, escapes: bool) -> Iterator[bytes]:
        """One spelling of every way to finish, cheapest first, without the quote."""
        # Among equals the newest entry wins, so the search goes straight to an end.
        order = count(0, -1)
        queue: list[tuple[int, int, bytes, bytes, int, int, Iterator[bytes]]] = []

        def offer(text: bytes, target: int, size: int, chars: Iterator[bytes]) -> None:
            work.spend(4 + len(text) // 512)
            if (char := next(chars, None)) is not None:
                total = len(text) + len(char) + self.cost(target, size)
                heapq.heappush(queue, (total, next(order), text, char, target, size, chars))

        def branch(text: bytes, here: int, size: int, begun: bytes) -> None:
            for edge in reversed(self.edges(here, size)):
                offer(text, edge.target, size + 1, spellings(edge, begun, escapes))

        if not pending and self.accepts(state, length):
            yield b""
        branch(b"", state, length, pending)
        while queue:
            _, _, text, char, state, length, siblings = heapq.heappop(queue)
            offer(text, state, length, siblings)
            text += char
            if self.accepts(state, length):
                yield text
            branch(text, state, length, b"")

    def variety(self, state: int, length: int) -> int:
        """A quick lower bound on the number of ways to finish."""
        if self.free and self.most - length >= 2:
            return PLENTY
        return _widest_path(self, state, length)

    def _known_cost(self, state: int, length: int) -> int | None:
        shortest = length + self.graph.chars_left[state]
        if shortest > self.most or self.least > self.most:
            return NEVER
        if self.free:
            return max(self.least - length, 0)
        cost = self.graph.bytes_left[state]
        if shortest >= self.least and length + cost <= self.most:
            return cost
        return self._costs.get((state, length))


@weak_cache(8192)
def _widest_path(language: Language, state: int, length: int) -> int:
    """The number of strings along one path that keeps to the edges with the most characters."""
    strings = 1
    for size in range(length, length + _PATH_STEPS):
        edges = language.edges(state, size)
        if not edges or strings >= PLENTY:
            break
        widths = language.graph.widths(state)
        width, state = max((widths[edge.target], edge.target) for edge in edges)
        strings *= width
    return strings


def spellings(edge: Edge, pending: bytes, escapes: bool) -> Iterator[bytes]:
    """The rest of each of an edge's characters that `pending` begins, cheapest first."""
    if pending:
        chars = charset.intersect(edge.chars, spelling.candidates(pending, escapes))
    else:
        chars = edge.chars
        yield edge.cheapest  # It is often the only one wanted, and the rest take sorting.
    work.spend(8 + len(chars) // 4)
    for char in islice(spelling.cheapest_first(chars, pending), 0 if pending else 1, None):
        yield spelling.remainder(pending, char, escapes)
