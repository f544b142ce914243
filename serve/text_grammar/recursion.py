"""Writes rules out as one regular expression.

Recursion at either end of a rule becomes a loop, which is exact. What remains is nesting, which no
regular expression can follow without limit, so it is unrolled.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from serve.text_grammar.expressions import (
    EMPTY,
    NOTHING,
    Choice,
    Expression,
    Reference,
    Repeat,
    Sequence,
    choice,
    repeat,
    sequence,
)


class Unrolling:
    """Rules that nest in themselves do so up to `depth` times."""

    def __init__(self, rules: Mapping[str, Expression], depth: int) -> None:
        self.nests = False
        self._rules = dict(rules)
        self._depth = depth
        self._open: set[str] = set()

    def of(self, name: str) -> Expression:
        """It refers only to the rules that are still being written out."""
        self._open.add(name)
        body = self._rules[name]
        body = substitute(body, {rule: self.of(rule) for rule in sorted(body.rules - self._open)})
        self._open.remove(name)
        if name in body.rules:
            body = _with_loops(body, name)
        if name in body.rules:
            self.nests = True
            inner: Expression = NOTHING
            for _ in range(self._depth + 1):
                inner = substitute(body, {name: inner})
            body = inner
        self._rules[name] = body
        return body


def substitute(expression: Expression, bodies: Mapping[str, Expression]) -> Expression:
    names = frozenset(bodies)

    @cache
    def visit(part: Expression) -> Expression:
        if part.rules.isdisjoint(names):
            return part
        match part:
            case Reference(name):
                return bodies[name]
            case Repeat(body, least, most):
                return repeat(visit(body), least, most)
            case Sequence(parts):
                return sequence(*map(visit, parts))
        assert isinstance(part, Choice)
        return choice(*map(visit, part.parts))

    return visit(expression)


def _with_loops(body: Expression, name: str) -> Expression:
    """`a: a x | a y a | z a | w` is `z* w (x | y z* w)*`."""
    after, others = _split(body, name, at_end=False)
    before, core = _split(others, name, at_end=True)
    between, after = _split(after, name, at_end=True)
    operand = sequence(repeat(before), core)
    return sequence(operand, repeat(choice(after, sequence(between, operand))))


class _Split(NamedTuple):
    """An expression is the rule with `beside` it, or one of the `others`, or perhaps `empty`."""

    beside: Expression
    others: Expression
    empty: bool


def _split(expression: Expression, name: str, *, at_end: bool) -> tuple[Expression, Expression]:
    """What stands beside the rule where it is first, or last, and all other alternatives."""
    direction = -1 if at_end else 1

    def joined(*parts: Expression) -> Expression:
        return sequence(*parts[::direction])

    @cache
    def visit(part: Expression) -> _Split:
        match part:
            case Reference() if part.name == name:
                return _Split(EMPTY, NOTHING, False)
            case Choice(parts):
                splits = list(map(visit, parts))
            case Sequence(parts):
                splits = in_turn(parts[::direction])
            case Repeat(body, least, most):
                first = visit(body)
                least = 0 if first.empty else least
                rest = repeat(body, max(least - 1, 0), most and most - 1)
                splits = [_Split(joined(first.beside, rest), joined(first.others, rest), not least)]
            case _:
                return _Split(NOTHING, part, False)
        beside = choice(*(split.beside for split in splits))
        empty = any(split.empty for split in splits)
        if beside is NOTHING and not empty:
            return _Split(NOTHING, part, False)
        return _Split(beside, choice(*(split.others for split in splits)), empty)

    def in_turn(parts: tuple[Expression, ...]) -> list[_Split]:
        splits = []
        for index, part in enumerate(parts):
            first, rest = visit(part), joined(*parts[index + 1 :])
            splits.append(_Split(joined(first.beside, rest), joined(first.others, rest), False))
            if not first.empty:
                return splits
        return [*splits, _Split(NOTHING, NOTHING, True)]

    beside, others, empty = visit(expression)
    if beside is NOTHING:
        return NOTHING, expression
    return beside, repeat(others, 0, 1) if empty else others
