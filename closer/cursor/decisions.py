"""Finds the decision among a schema's branches that begins at a position."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, TypeVar

from closer import work
from closer.cursor.arrays import Array
from closer.cursor.frames import INNERMOST, Frame, Slot
from closer.cursor.objects import Object
from closer.cursor.scans import BYTE, bytes_in
from closer.cursor.unique import UniqueArray, UniqueItem, identity
from closer.errors import pointer_to
from closer.rules import ListedNumberRule, Rule, WordRule
from closer.schema.subschema import IN_PLACE, Subschema
from closer.strings.spelling import spell, unspell

_Item = TypeVar("_Item")

_BETWEEN_VALUES = frozenset({Slot, Object, Array, UniqueArray})
_ASSERTED = tuple(keyword for keyword in IN_PLACE if keyword not in ("not", "if"))
_LITERALS = {word[0]: word for word in (b"true", b"false", b"null")}
_TYPE_OF_BYTE = {
    **dict.fromkeys(b"-0123456789", "number"),
    **dict(
        zip(b'"{[tfn', ("string", "object", "array", "boolean", "boolean", "null"), strict=True)
    ),
}


@dataclass(frozen=True)
class Option:
    """One branch, and the texts that take it. `value` is a JSON value, a key or a type's name."""

    value: Any
    texts: tuple[bytes, ...]


@dataclass(frozen=True)
class Decision:
    """Two or more options, in declared order. They cover all that is legal but a `}` or `]`."""

    kind: Literal["enum", "boolean", "union", "key"]
    pointer: str
    options: tuple[Option, ...]


def may_decide(frame: Frame) -> bool:
    """Is a key or a value due? Quick to ask at every byte."""
    return frame.place != "after" and type(frame.inside(INNERMOST)) in _BETWEEN_VALUES


def decision_at(frame: Frame) -> Decision | None:
    """For a frame that `may_decide`."""
    core = frame.inside(INNERMOST)
    if isinstance(core, Object):
        decision = _among_keys(frame, core) if core.syntax.generated else None
    else:
        slot = core.due()
        decision = _among_values(frame, slot) if slot and slot.syntax.generated else None
    return decision if decision and len(decision.options) > 1 else None


def _among_keys(frame: Frame, owner: Object) -> Decision | None:
    if owner.open_ended():
        return None
    declared = [
        spell(name)
        for subschema in _declarations(owner.outer)
        for name in subschema.keywords.get("properties", ())
    ]
    keys = _in_order(_not_used_up(frame, owner.listed_keys()), declared)
    options = tuple(Option(unspell(key), (key,)) for key in keys)
    return Decision("key", pointer_to(*owner.outer.path), options)


def _among_values(frame: Frame, slot: Slot) -> Decision | None:
    if all(isinstance(rule, WordRule | ListedNumberRule) for rule in slot.rules):
        return _among_listed(frame, slot)
    return _among_types(frame, slot)


def _among_listed(frame: Frame, slot: Slot) -> Decision:
    # Each item of an array has the same options, unless uniqueItems uses them up.
    listings = {} if isinstance(frame, UniqueArray | UniqueItem) else slot.syntax.listings
    place = (tuple(node for node, _ in slot.options), slot.room)
    if place not in listings:
        listings[place] = _listing(frame, slot)
    options, outcomes = listings[place]
    pointer = pointer_to(*slot.path)
    if len(options) == 2 and all(isinstance(option.value, bool) for option in options):
        return Decision("boolean", pointer, options)
    return Decision("union" if _discriminates(slot, outcomes) else "enum", pointer, options)


def _listing(frame: Frame, slot: Slot) -> tuple[tuple[Option, ...], set[tuple[Rule, ...]]]:
    """The options, and the sets of rules that they fit."""
    holders: dict[bytes, list[Rule]] = {}
    for rule in slot.rules:
        for word in rule.words if isinstance(rule, WordRule | ListedNumberRule) else ():
            holders.setdefault(word, []).append(rule)
    words = _not_used_up(frame, holders)
    spellings: dict[str, list[bytes]] = {}
    for word in words:
        spellings.setdefault(identity(word), []).append(word)
    declared = map(identity, chain.from_iterable(map(_listed, _declarations(slot))))
    options = tuple(_option(spellings[value]) for value in _in_order(spellings, declared))
    return options, {tuple(holders[word]) for word in words}


def _option(spellings: list[bytes]) -> Option:
    work.report(3)
    return Option(json.loads(spellings[0]), tuple(spellings))


def _discriminates(slot: Slot, outcomes: Iterable[tuple[Rule, ...]]) -> bool:
    """Do the values, each given as the rules that it fits, leave different object rules open?"""
    if not isinstance(slot.owner, Object):
        return False
    return len({frozenset(rule for rule, _ in slot.takers(fits)) for fits in outcomes}) > 1


def _among_types(frame: Frame, slot: Slot) -> Decision | None:
    texts: dict[str, list[bytes]] = {}
    for byte in bytes_in(frame.mask()):
        if byte in _TYPE_OF_BYTE:
            texts.setdefault(_TYPE_OF_BYTE[byte], []).append(_LITERALS.get(byte, BYTE[byte]))
    if len(texts) < 2:
        return None
    named = dict.fromkeys(chain.from_iterable(map(_named_types, _declarations(slot))))
    if not texts.keys() <= named.keys():
        return None
    options = tuple(Option(name, tuple(texts[name])) for name in named if name in texts)
    return Decision("union", pointer_to(*slot.path), options)


def _not_used_up(frame: Frame, words: Iterable[bytes]) -> list[bytes]:
    if not isinstance(frame, UniqueArray | UniqueItem):
        return list(words)
    # Only a whole value shows whether uniqueItems has used it up: 1 may be taken, and 10 not.
    return [word for word in words if (fed := frame.feed(word)) and fed.settle()]


def _declarations(slot: Slot) -> Iterator[Subschema]:
    """The subschemas that a slot's value may have to fit, in the order that they are written."""
    sources = {source for node, _ in slot.options for source in node.sources}
    stack = sorted(sources, key=lambda source: -source.number)
    met = set()
    while stack:
        subschema = stack.pop()
        if subschema not in met:
            met.add(subschema)
            yield subschema
            stack += reversed([child for word in _ASSERTED for child in subschema.under(word)])


def _listed(subschema: Subschema) -> Iterator[bytes]:
    keywords = subschema.keywords
    values = [keywords["const"]] if "const" in keywords else keywords.get("enum", ())
    booleans = (True, False) if not values and "boolean" in keywords.get("type", ()) else ()
    return (json.dumps(value).encode() for value in (*values, *booleans))


def _named_types(subschema: Subschema) -> Iterator[str]:
    for name in subschema.keywords.get("type", ()):
        yield "number" if name == "integer" else name
    yield from (_TYPE_OF_BYTE[text[0]] for text in _listed(subschema))


def _in_order(items: Iterable[_Item], declared: Iterable[_Item]) -> list[_Item]:
    """Those that are not declared come last."""
    present = dict.fromkeys(items)
    return [item for item in dict.fromkeys(chain(declared, present)) if item in present]
