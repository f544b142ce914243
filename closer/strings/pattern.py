"""Turns a pattern into an automaton, so that matching never backtracks.

Python's own parser reads the pattern. Lookaheads ride along as obligations: a thread of the
match carries the threads of each lookahead that is still undecided.
"""

import re
import sys
import threading
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from closer.errors import InexactError
from closer.limits import MAX_PATTERN_STATES, MAX_PATTERN_STEPS
from closer.strings import charset
from closer.strings.charset import CharSet
from closer.strings.dfa import CACHED_BYTES, Dfa, explore, too_large

_DIGIT = charset.of("0123456789")
_SPACE = charset.union(
    [*charset.of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"), (0x2000, 0x200A)]
)
_DOT = charset.invert(charset.of("\n\r\u2028\u2029"))
_CATEGORIES = {
    f"CATEGORY_{prefix}{name}": charset.invert(chars) if prefix else chars
    for name, chars in {"DIGIT": _DIGIT, "WORD": charset.WORD, "SPACE": _SPACE}.items()
    for prefix in ("", "NOT_")
}
_ONE_CHARACTER = {"LITERAL", "NOT_LITERAL", "ANY", "IN"}
_LOOKAROUNDS = {"ASSERT", "ASSERT_NOT", "FAILURE"}
_LONG_REPEAT = 16
_LOOSE_REPEAT = 8
# Rust's regex engine, which validates the finished document, builds no pattern that repeats
# classes beyond ASCII much more than this. Each counts for its ranges and a fixed amount.
_MAX_WIDTH = 120_000
_WIDE_CLASS = 30

# `^`, one class, a counted repeat and `$`: the usual way to write a length as a pattern.
_COUNTED_CLASS = re.compile(
    r"\^(\.|\\[dDsSwW]|\[(?:\\.|[^\]\\])*\])\{([0-9]{1,9})(,[0-9]{0,9})?\}\$", re.DOTALL
)
# The other way. A host name's length is counted without its final dot.
_COUNTED_AHEAD = re.compile(r"\^\(\?=\.\{([0-9]),([0-9]{2,9})\}((?<=,253\})\\\.\?)?\$\)")
_LONG_AHEAD = 64


class Split(NamedTuple):
    """A pattern's matches are among those of `core` that have `least` to `most` characters."""

    core: str
    least: int = 0
    most: int | None = None
    longest: int | None = None  # Past this length, not every one of those is a match.


class _Node(NamedTuple):
    kind: str
    then: tuple[int, ...] = ()
    subject: int = 0  # A character set's index, or the first node of a lookahead.
    positive: bool = True


_Thread = tuple[int, frozenset[tuple[bool, "_Threads"]]]
_Threads = frozenset[_Thread]
_Before = frozenset[int] | None  # The lookbehind sets that hold the last character.

_MATCH = 0
_MATCHED: _Thread = (_MATCH, frozenset())


def split_length(pattern: str) -> Split:
    """Move a long counted repeat out of the pattern, where it would cost a state for each count."""
    if match := _COUNTED_CLASS.fullmatch(pattern):
        member, low, high = match.groups()
        least = int(low)
        most = least if high is None else int(high[1:]) if high[1:] else None
        if (most or least) > _LONG_REPEAT and (most is None or least <= most):
            return Split(f"^{member}*$", least, most)
    match = _COUNTED_AHEAD.match(pattern)
    if match and int(match[2]) >= _LONG_AHEAD and not _has_alternatives(pattern):
        core, least, most = "^(?=.*$)" + pattern[match.end() :], int(match[1]), int(match[2])
        return Split(core, least, most + 1, most) if match[3] else Split(core, least, most)
    return Split(pattern)


def _has_alternatives(pattern: str) -> bool:
    """Is there a `|` outside every group?"""
    depth = 0
    for token in re.findall(r"\\.|\[(?:\\.|[^\]\\])*\]|[(|)]", pattern, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            return True
    return False


@cached(LRUCache(CACHED_BYTES, lambda dfa: dfa.size), lock=threading.Lock())
def automaton(pattern: str, *, loose: bool = False) -> Dfa:
    """The strings in which a portable pattern finds a match.

    With `loose`, a superset of them: long repeats are not counted.
    """
    try:
        tree = _parser.parse(pattern)
        dfa = _Matcher(tree, loose).determinise()
    except (re.error, OverflowError, ValueError) as error:
        raise InexactError(f"is not a regular expression ({error}); correct it") from None
    except RecursionError:
        raise InexactError("nests its groups too deeply; flatten it") from None
    dfa.size += sys.getsizeof(pattern)  # Its key in the cache.
    return dfa


class _Matcher:
    def __init__(self, tree: Any, loose: bool) -> None:
        self.nodes = [_Node("match")]
        self.sets: dict[CharSet, int] = {}
        self.behind: set[int] = set()
        self.steps = self.width = 0
        self.start = self._repeat_any(self._sequence(tree, _MATCH, loose))
        self.closures: dict[tuple[int, _Before, bool], _Threads] = {}

    def determinise(self) -> Dfa:
        groups = charset.partition(list(self.sets))
        letters = [(held, held & self.behind) for held in groups]

        def successors(state: tuple[_Threads, _Before]) -> list[tuple[_Threads, _Before]]:
            ready = self._close(*state, at_end=False)
            return [(self._advance(ready, held), before) for held, before in letters]

        def accepts(state: tuple[_Threads, _Before]) -> bool:
            return self._succeeds(self._close(*state, at_end=True))

        start: tuple[_Threads, _Before] = (frozenset({(self.start, frozenset())}), None)
        dfa = explore(list(groups.values()), start, successors, accepts)
        dfa.cost += self.steps
        return dfa

    def _add(self, node: _Node) -> int:
        if len(self.nodes) > 4 * MAX_PATTERN_STATES:
            raise too_large()
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _set(self, chars: CharSet) -> int:
        return self.sets.setdefault(chars, len(self.sets))

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_PATTERN_STEPS:
            raise too_large()

    def _repeat_any(self, then: int) -> int:
        loop = self._add(_Node("fork"))
        skip = self._add(_Node("char", (loop,), self._set(charset.ANY)))
        self.nodes[loop] = _Node("fork", (skip, then))
        return loop

    def _sequence(self, items: Any, then: int, loose: bool) -> int:
        self._spend(1 + 4 * len(items))
        for operator, argument in reversed(list(items)):
            then = self._item(operator.name, argument, then, loose)
        return then

    def _item(self, name: str, argument: Any, then: int, loose: bool) -> int:
        if name in _ONE_CHARACTER:
            chars = _characters(name, argument)
            self._spend(len(chars))
            if wide := sum(high > max(low, 0x7F) for low, high in chars):
                self.width += _WIDE_CLASS + wide
            if self.width > _MAX_WIDTH:
                raise too_large()
            return self._add(_Node("char", (then,), self._set(chars)))
        if name == "BRANCH":
            branches = tuple(self._sequence(branch, then, loose) for branch in argument[1])
            return self._add(_Node("fork", branches))
        if name == "SUBPATTERN":
            return self._sequence(argument[3], then, loose)
        if name in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(argument[0], argument[1], argument[2], then, loose)
        if name == "AT":
            return self._add(_Node("start" if argument.name == "AT_BEGINNING" else "end", (then,)))
        if name == "FAILURE":
            return self._add(_Node("fork"))
        if name in ("ASSERT", "ASSERT_NOT"):
            return self._lookaround(argument[0], argument[1], name == "ASSERT", then)
        raise InexactError("uses a group or quantifier that ECMA-262 does not have; remove it")

    def _repeat(self, least: int, most: int, body: Any, then: int, loose: bool) -> int:
        if len(body) <= 1 and all(operator.name in _LOOKAROUNDS for operator, _ in body):
            raise InexactError("repeats an empty group or a lookaround; remove the quantifier")
        if loose and most > _LOOSE_REPEAT:
            least, most = min(least, 1), _parser.MAXREPEAT
        start = then
        if most == _parser.MAXREPEAT:
            start = self._add(_Node("fork"))
            self.nodes[start] = _Node("fork", (self._sequence(body, start, loose), then))
        else:
            for _ in range(most - least):
                start = self._add(_Node("fork", (self._sequence(body, start, loose), then)))
        for _ in range(least):
            start = self._sequence(body, start, loose)
        return start

    def _lookaround(self, direction: int, body: Any, positive: bool, then: int) -> int:
        if direction > 0:
            first = self._sequence(body, _MATCH, loose=False)
            return self._add(_Node("ahead", (then,), first, positive))
        if len(body) != 1 or body[0][0].name not in _ONE_CHARACTER:
            raise InexactError("looks behind by more than one character; use a lookahead")
        chars = self._set(_characters(body[0][0].name, body[0][1]))
        self.behind.add(chars)
        return self._add(_Node("behind", (then,), chars, positive))

    def _close(self, threads: _Threads, before: _Before, at_end: bool) -> _Threads:
        """Follow every move that reads no character."""
        closed: set[_Thread] = set()
        for index, duties in threads:
            reached = self._closure(index, before, at_end)
            self._spend(len(reached))
            if duties:
                duties = frozenset((sign, self._close(t, before, at_end)) for sign, t in duties)
                self._spend(4 * len(reached))
                closed.update((node, duties | more) for node, more in reached)
            else:
                closed |= reached
        return frozenset(closed)

    def _closure(self, first: int, before: _Before, at_end: bool) -> _Threads:
        key = (first, before, at_end)
        if key not in self.closures:
            visited: set[_Thread] = set()
            stack: list[_Thread] = [(first, frozenset())]
            while stack:
                index, duties = thread = stack.pop()
                if thread in visited:
                    continue
                visited.add(thread)
                self._spend(2)
                node = self.nodes[index]
                if node.kind == "ahead":
                    duties |= {(node.positive, self._closure(node.subject, before, at_end))}
                if _passes(node, before, at_end):
                    stack += [(target, duties) for target in node.then]
            self.closures[key] = frozenset(
                thread for thread in visited if self.nodes[thread[0]].kind in ("char", "match")
            )
        return self.closures[key]

    def _advance(self, threads: _Threads, held: frozenset[int]) -> _Threads:
        self._spend(1 + len(threads) // 2)
        moved = set()
        for index, duties in threads:
            if index != _MATCH:
                node = self.nodes[index]
                if node.subject not in held:
                    continue
                index = node.then[0]
            undecided = []
            for positive, lookahead in duties:
                lookahead = self._advance(lookahead, held)
                if lookahead and _MATCHED not in lookahead:
                    undecided.append((positive, lookahead))
                elif bool(lookahead) != positive:
                    break
            else:
                moved.add((index, frozenset(undecided)))
        return frozenset({_MATCHED} if _MATCHED in moved else moved)

    def _succeeds(self, threads: _Threads) -> bool:
        return any(
            index == _MATCH and all(self._succeeds(ahead) == sign for sign, ahead in duties)
            for index, duties in threads
        )


def _passes(node: _Node, before: _Before, at_end: bool) -> bool:
    match node.kind:
        case "start":
            return before is None
        case "end":
            return at_end
        case "behind":
            return (node.subject in (before or ())) == node.positive
        case _:
            return node.kind != "char"


def _characters(name: str, argument: Any) -> CharSet:
    match name:
        case "LITERAL":
            return charset.intersect(((argument, argument),), charset.ANY)
        case "NOT_LITERAL":
            return charset.invert(((argument, argument),))
        case "RANGE":
            return charset.intersect((argument,), charset.ANY)
        case "CATEGORY":
            return _CATEGORIES[argument.name]
        case "IN":
            negated = argument[0][0].name == "NEGATE"
            members = (_characters(kind.name, member) for kind, member in argument[negated:])
            chars = charset.union(span for member in members for span in member)
            return charset.invert(chars) if negated else chars
        case _:
            return _DOT
