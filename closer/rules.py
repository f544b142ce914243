"""What a schema compiles to: a graph of nodes, each a union of rules for one type of value.

Nothing here changes once a shape is built.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from closer.numbers.numerals import Range
from closer.schema.subschema import Subschema
from closer.strings.language import Language
from closer.strings.spelling import spell


@dataclass(eq=False)
class Node:
    """The values that may stand in one place."""

    pointer: str
    rules: tuple["Rule", ...] = ()
    defaults: tuple[Any, ...] = ()
    sources: tuple[Subschema, ...] = ()  # Those that its values must fit, in reading order.

    @cached_property
    def shuns_null(self) -> bool:
        """Whether `null` may rest on `nullable`, which JSON Schema validators do not know."""
        return any(near.nullable for source in self.sources for near in source.in_place())


@dataclass(frozen=True, eq=False)
class WordRule:
    """Listed strings, or some of `null`, `true` and `false`, in their usual spelling, sorted."""

    words: tuple[bytes, ...]


@dataclass(frozen=True, eq=False)
class StringRule:
    language: Language
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class NumberRule:
    range: Range


@dataclass(frozen=True, eq=False)
class ListedNumberRule:
    words: tuple[bytes, ...]  # Their usual spellings, sorted.
    points: tuple[Range, ...]


class Option(NamedTuple):
    """One way to read a member: its value fits `node`, and it counts as the witnesses in `hits`.

    Without `contains` or negation a member has one option, with no hits.
    """

    hits: int
    node: Node


Options = tuple[Option, ...]


@dataclass(frozen=True, eq=False)
class ObjectRule:
    named: dict[str, Options]  # In declared order. A key with no options is forbidden.
    required: tuple[str, ...]
    others: tuple[tuple[Language, Options], ...]  # For keys that are not in `named`.
    least: int
    most: int | None
    witnesses: int  # A bit for each member that must exist.

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(self.named)

    @cached_property
    def spelled(self) -> dict[str, bytes]:
        return {name: spell(name) for name in self.named}


@dataclass(frozen=True, eq=False)
class ArrayRule:
    items: tuple[Options, ...]  # The last entry serves every later index.
    least: int
    most: int | None
    counts: tuple[tuple[int, int | None], ...] = ()  # The least and most hits, for each bit.
    unique: bool = False

    def options(self, index: int) -> Options:
        if self.most is not None and index >= self.most:
            return ()
        return self.items[min(index, len(self.items) - 1)]


ScalarRule = WordRule | StringRule | NumberRule | ListedNumberRule
Rule = ScalarRule | ObjectRule | ArrayRule


def children(rule: Rule) -> list[Node]:
    if isinstance(rule, ObjectRule):
        groups = [*rule.named.values(), *(options for _, options in rule.others)]
    elif isinstance(rule, ArrayRule):
        groups = list(rule.items)
    else:
        return []
    return [option.node for options in groups for option in options]


def restricts(rule: Rule) -> bool:
    """Whether it has a list, a bound, a step, a length, a pattern, a format or a count."""
    match rule:
        case WordRule():
            words = rule.words
            return words[0].startswith(b'"') or (b"true" in words) != (b"false" in words)
        case StringRule():
            return bool(rule.excluded) or _restricts_text(rule.language)
        case NumberRule():
            return rule.range != Range()
        case ListedNumberRule():
            return True
        case ArrayRule():
            return bool(rule.least or rule.counts or rule.unique) or rule.most is not None
        case ObjectRule():
            counted = rule.least > len(rule.required) or rule.most is not None
            return counted or bool(rule.others and all(_restricts_text(k) for k, _ in rule.others))


def _restricts_text(language: Language) -> bool:
    return not language.free or bool(language.least) or language.bounded
