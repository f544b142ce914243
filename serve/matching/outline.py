"""A schema's outline: its keys, listed values and types, as a small table.

The engine follows this between steps, where the cursor's work could stall the batch. An outline
admits all that the cursor does, so whatever it forces, the cursor forces too. It knows nothing of
lengths, counts, ranges or patterns.

A lenient outline also hides nothing that the model wants of a restricted value: any scalar may
stand for a listed value or a number, and a key that no value fits is on offer.
"""

from typing import NamedTuple

from closer import Shape
from closer.rules import (
    ArrayRule,
    ListedNumberRule,
    Node,
    NumberRule,
    ObjectRule,
    Options,
    Rule,
    StringRule,
    WordRule,
)

# Past these, a value is outlined as any of its type. They bound the engine's work for a token.
_MOST_VALUES = 1024
_MOST_LISTED = 128
_MOST_ALTERNATIVES = 8
_LONGEST_LISTED = 256

ANY, ROOT = 0, 1


class Member(NamedTuple):
    key: bytes
    """As JSON spells it, quotes included. So are words."""
    value: int
    required: bool


class Object(NamedTuple):
    members: tuple[Member, ...] = ()
    closed: bool = False
    """Whether it has no other keys."""
    free: bool = True
    """Whether its other keys may end anywhere, so that the first colon ends a bare one."""


class Value(NamedTuple):
    """What may stand in one place. Other values are named by their index in the outline."""

    words: tuple[bytes, ...] = ()
    string: bool = False
    number: bool = False
    objects: tuple[Object, ...] = ()
    items: int | None = None
    """Set if it may be an array."""
    lenient: bool = False
    """Whether any other scalar may stand there too."""


Outline = list[Value]

SCALAR = Value((b"true", b"false", b"null"), string=True, number=True)
_ANYTHING = SCALAR._replace(objects=(Object(),), items=ANY)
ANY_OBJECT: Outline = [_ANYTHING, Value(objects=(Object(),))]


def outline_of(shape: Shape, separators: tuple[str, str], lenient: bool = False) -> Outline:
    syntax = shape.syntax(separators)
    live, restricted = syntax.smallest, syntax.restricted
    pending: list[tuple[Node, ...]] = [(), (shape.root,)]
    numbers = {nodes: number for number, nodes in enumerate(pending)}

    def number_of(options: Options) -> int:
        if not is_usable(options):
            return ANY
        nodes = tuple(dict.fromkeys(node for _, node in options))
        fits = len(nodes) <= _MOST_ALTERNATIVES and len(pending) < _MOST_VALUES
        if nodes not in numbers and fits:
            numbers[nodes] = len(pending)
            pending.append(nodes)
        return numbers.get(nodes, ANY)

    def is_usable(options: Options) -> bool:
        return any(rule in live for _, node in options for rule in node.rules)

    def object_of(rule: ObjectRule) -> Object:
        named = [name for name, options in rule.named.items() if lenient or is_usable(options)]
        free = all(language.free for language, _ in rule.others)
        if not _can_list([rule.spelled[name] for name in named]):
            return Object(free=free and not any(":" in name or "=" in name for name in named))
        members = (
            Member(rule.spelled[name], number_of(rule.named[name]), name in rule.required)
            for name in named
        )
        return Object(tuple(members), closed=not rule.others, free=free)

    def value_of(rules: list[Rule]) -> Value:
        words = [word for rule in rules if isinstance(rule, WordRule) for word in rule.words]
        string = any(isinstance(rule, StringRule) for rule in rules) or not _can_list(words)
        objects = [rule for rule in rules if isinstance(rule, ObjectRule)]
        arrays = [rule for rule in rules if isinstance(rule, ArrayRule)]
        items = tuple(option for rule in arrays for options in rule.items for option in options)
        return Value(
            tuple(word for word in dict.fromkeys(words) if not (string and word.startswith(b'"'))),
            string,
            any(isinstance(rule, NumberRule | ListedNumberRule) for rule in rules),
            tuple(map(object_of, objects)) if len(objects) <= _MOST_ALTERNATIVES else (Object(),),
            number_of(items) if arrays else None,
            lenient and any(rule in restricted and rule in syntax.scans for rule in rules),
        )

    outline = [_ANYTHING]
    while len(outline) < len(pending):
        nodes = pending[len(outline)]
        outline.append(value_of([rule for node in nodes for rule in node.rules if rule in live]))
    return outline


def _can_list(words: list[bytes]) -> bool:
    return len(words) <= _MOST_LISTED and all(len(word) <= _LONGEST_LISTED for word in words)
