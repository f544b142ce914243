"""Regular expressions that may refer to rules. Both syntaxes are read into these."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from closer import SchemaError, work
from closer.strings import charset
from closer.strings.charset import CharSet


@dataclass(eq=False)
class Expression:
    """Parts are shared and never change, so they are compared by identity."""

    rules: frozenset[str] = field(default=frozenset(), kw_only=True)
    """Those that it refers to."""


@dataclass(eq=False)
class Chars(Expression):
    chars: CharSet


@dataclass(eq=False)
class Sequence(Expression):
    parts: tuple[Expression, ...]


@dataclass(eq=False)
class Choice(Expression):
    parts: tuple[Expression, ...]


@dataclass(eq=False)
class Repeat(Expression):
    body: Expression
    least: int
    most: int | None


@dataclass(eq=False)
class Reference(Expression):
    name: str


EMPTY = Sequence(())
NOTHING = Choice(())


def refusal(reason: str, place: str = "") -> SchemaError:
    return SchemaError("/definition", "", f"{place}: {reason}" if place else reason)


def one_of(chars: CharSet) -> Expression:
    work.spend(2 + len(chars) // 2)
    chars = charset.intersect(chars, charset.ANY)
    return Chars(chars) if chars else NOTHING


def reference(name: str) -> Expression:
    return Reference(name, rules=frozenset({name}))


def sequence(*parts: Expression) -> Expression:
    flat = [p for part in parts for p in (part.parts if isinstance(part, Sequence) else (part,))]
    rules = _rules_of(flat)
    if NOTHING in flat:
        return NOTHING
    if len(flat) <= 1:
        return flat[0] if flat else EMPTY
    return Sequence(tuple(flat), rules=rules)


def choice(*parts: Expression) -> Expression:
    flat = [p for part in parts for p in (part.parts if isinstance(part, Choice) else (part,))]
    rules = _rules_of(flat)
    if len(classes := [part for part in flat if isinstance(part, Chars)]) > 1:
        work.spend(sum(len(part.chars) for part in classes))
        merged = one_of(charset.union(span for part in classes for span in part.chars))
        flat = [merged, *(part for part in flat if not isinstance(part, Chars))]
    kept = tuple(dict.fromkeys(part for part in flat if part is not EMPTY))
    either = NOTHING if not kept else kept[0] if len(kept) == 1 else Choice(kept, rules=rules)
    return repeat(either, 0, 1) if EMPTY in flat else either


def repeat(body: Expression, least: int = 0, most: int | None = None) -> Expression:
    work.spend(2)
    if body is EMPTY or most == 0 or (body is NOTHING and not least):
        return EMPTY
    if body is NOTHING or least == most == 1:
        return body
    if isinstance(body, Repeat) and max(least, body.least) <= 1 and {most, body.most} <= {1, None}:
        return repeat(body.body, least * body.least, most and body.most)
    return Repeat(body, least, most, rules=body.rules)


def _rules_of(parts: Iterable[Expression]) -> frozenset[str]:
    sets = [part.rules for part in parts]
    work.spend(4 + len(sets) // 2 + sum(map(len, sets)) // 8)
    return frozenset().union(*sets)
