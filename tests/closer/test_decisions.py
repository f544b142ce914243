"""`Cursor.decision`. The fuzzer checks on random schemas that options are legal and exhaustive."""

from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel

import closer
from closer import Decision, Option

DIGITS = tuple(b"%d" % digit for digit in range(10))
UNIQUE = {"type": "array", "uniqueItems": True}


def cursor_at(schema, prefix=b"", separators=(", ", ": ")):
    cursor = closer.compile(schema, extra_keys=False).cursor(separators=separators)
    assert cursor.feed(prefix)
    return cursor


def decisions_along(cursor, text):
    """Each decision, by the text that comes before it."""
    found = {}
    for at in range(len(text) + 1):
        if decision := cursor.decision():
            values = [option.value for option in decision.options]
            found[text[:at]] = (decision.kind, decision.pointer, values)
        assert cursor.feed(text[at : at + 1])
    return found


@pytest.mark.parametrize(
    ("schema", "kind", "options"),
    [
        ({"enum": ["z", 10, None, 1]}, "enum", {"z": b'"z"', 10: b"10", None: b"null", 1: b"1"}),
        (
            {"oneOf": [{"const": "é"}, {"const": 'a"'}]},
            "enum",
            {"é": '"é"'.encode(), 'a"': b'"a\\""'},
        ),
        ({"type": "integer", "enum": [3.0, 2.5, 2]}, "enum", {3: b"3", 2: b"2"}),
        ({"type": "boolean"}, "boolean", {True: b"true", False: b"false"}),
        ({"type": ["boolean", "null"]}, "enum", {True: b"true", False: b"false", None: b"null"}),
    ],
)
def test_listed_values_come_whole_and_in_declared_order(schema, kind, options):
    expected = tuple(Option(value, (text,)) for value, text in options.items())
    assert cursor_at(schema).decision() == Decision(kind, "", expected)


def test_named_types_are_told_apart_by_their_first_bytes():
    branches = [{"type": "integer", "minimum": 0}, {"enum": ["a"]}, {"type": ["array", "boolean"]}]
    assert cursor_at({"anyOf": branches}).decision() == Decision(
        "union",
        "",
        (
            Option("number", DIGITS),
            Option("string", (b'"',)),
            Option("array", (b"[",)),
            Option("boolean", (b"false", b"true")),
        ),
    )


@pytest.mark.parametrize(
    ("schema", "prefix"),
    [
        ({}, b""),
        ({"minLength": 2}, b""),
        ({"anyOf": [{"type": "string"}, {"minimum": 1}]}, b""),
        ({"const": "a"}, b""),
        ({"type": "integer", "minimum": 1, "maximum": 3}, b""),
        ({"anyOf": [{"enum": ["a", "b"]}, {"type": "string"}]}, b""),
        ({"properties": {"a": {}}}, b"{"),
        ({"properties": {"a": {}, "b": {}}, "additionalProperties": True}, b"{"),
        ({**UNIQUE, "items": {"type": "boolean"}}, b"[true, "),
    ],
)
def test_no_decision_without_a_whole_list_of_two_or_more(schema, prefix):
    assert cursor_at(schema, prefix).decision() is None


def test_a_cursor_that_takes_any_spelling_has_no_decisions():
    schema = {"properties": {"a": {"type": "boolean"}, "b": {}}}
    assert decisions_along(cursor_at(schema, separators=None), b'{"a": true}') == {}


class Coat(Enum):
    SHORT = "short"
    LONG = "long"


class Wolfhound(BaseModel):
    kind: Literal["wolfhound"]
    coat: Coat
    calm: bool


class Cat(BaseModel):
    kind: Literal["cat"]
    coat: Coat


class Visit(BaseModel):
    pet: Wolfhound | Cat


def test_each_decision_begins_at_one_position():
    text = b'{"pet": {"coat": "long", "kind": "wolfhound", "calm": true}}'
    assert decisions_along(cursor_at(Visit), text) == {
        b'{"pet": {': ("key", "/pet", ["kind", "coat", "calm"]),
        b'{"pet": {"coat": ': ("enum", "/pet/coat", ["short", "long"]),
        b'{"pet": {"coat": "long", ': ("key", "/pet", ["kind", "calm"]),
        b'{"pet": {"coat": "long", "kind": ': ("union", "/pet/kind", ["wolfhound", "cat"]),
        b'{"pet": {"coat": "long", "kind": "wolfhound", "calm": ': (
            "boolean",
            "/pet/calm",
            [True, False],
        ),
    }


def test_used_up_items_are_not_options():
    cursor = cursor_at({**UNIQUE, "items": {"enum": [1, 10, 2]}}, separators=(",", ":"))
    assert decisions_along(cursor, b"[1,2,10]") == {
        b"[": ("enum", "/0", [1, 10, 2]),
        b"[1,": ("enum", "/1", [10, 2]),
    }


def test_a_member_that_would_repeat_an_item_is_not_an_option():
    item = {"type": "object", "properties": {"a": {"enum": [1, 2, 3]}}, "required": ["a"]}
    decision = cursor_at({**UNIQUE, "items": item}, b'[{"a": 2}, {"a": ').decision()
    assert decision == Decision("enum", "/1/a", (Option(1, (b"1",)), Option(3, (b"3",))))


@pytest.mark.parametrize("defaults", [False, True])
def test_a_closing_suffix_passes_through_each_decision(defaults):
    properties = {
        "n": {"type": "integer"},
        "unit": {"enum": ["c", "kelvin"], "default": "kelvin"},
        "flags": {"type": "array", "items": {"type": "boolean"}, "minItems": 2},
    }
    cursor = cursor_at({"properties": properties, "required": [*properties]}, b'{"n": 1')
    found = decisions_along(cursor.copy(), cursor.close(defaults=defaults).suffix)
    assert [pointer for kind, pointer, _ in found.values() if kind != "key"] == [
        "/unit",
        "/flags/0",
        "/flags/1",
    ]
