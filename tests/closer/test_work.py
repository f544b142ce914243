"""No call on a cursor runs away: searches are short where they can be, and refused where not."""

import json
from itertools import combinations

import pytest

import closer
from loadtest.schemas import promises


def unique(items, **more):
    return {"type": "array", "uniqueItems": True, "items": items, **more}


def cursor_at(schema, prefix):
    cursor = closer.compile(schema).cursor(separators=promises.SEPARATORS)
    assert cursor.feed(prefix)
    return cursor


ITSELF = {"$ref": "#"}
DEMANDING = {
    "unique arrays of themselves": (
        {
            **unique({"anyOf": [ITSELF, {"type": "string", "minLength": 3}]}, minItems=3),
            "contains": {"type": "string"},
        },
        b"[[",
    ),
    "unique objects that hold such arrays": (
        {
            **unique({"type": "object"}, minItems=2),
            "contains": {"additionalProperties": ITSELF},
        },
        b"[{",
    ),
    "unique tuples of themselves": (unique(ITSELF, prefixItems=[{"type": "array"}]), b""),
    "a long key that must exist beside short ones": (
        {"type": "object", "minProperties": 2, "not": {"propertyNames": {"maxLength": 3}}},
        b"",
    ),
    "overlapping alternatives with key patterns": (
        {
            "type": "object",
            "oneOf": [
                {"patternProperties": {r"^\p{L}+$": {"type": "array"}}, "minProperties": 2},
                {"patternProperties": {"^[ab]{2,20}$": {"type": "null"}}, "maxProperties": 3},
                {"additionalProperties": {"type": "number"}},
            ],
        },
        b'{"": 1, "',
    ),
    "several ranges in which no digit may follow": (
        {"anyOf": [{"type": "number", "minimum": 0, "maximum": 500 + n} for n in range(9)]},
        b"500",
    ),
}


@pytest.mark.parametrize(("schema", "prefix"), DEMANDING.values(), ids=DEMANDING)
def test_demanding_schemas_stay_within_the_limits(schema, prefix):
    cursor = cursor_at(schema, prefix)
    assert cursor.legal_bytes()
    promises.check_position(cursor, prefix, promises.judge(schema))


def test_a_key_of_several_that_all_must_come_is_not_counted_as_a_choice():
    item = {"type": "object", "propertyNames": {"pattern": "^[ab]$"}, "minProperties": 2}
    item["additionalProperties"] = {"const": 0}
    assert cursor_at(unique(item), b'[{"a": 0, "b": 0}').legal_bytes() == b"]"


def test_a_search_past_the_limit_is_refused_and_the_cursor_stays(monkeypatch):
    monkeypatch.setattr("closer.cursor.cursor.MAX_BYTE_STEPS", 10_000)
    item = {"type": "object", "propertyNames": {"pattern": "^[a-j]$"}, "minProperties": 8}
    item["additionalProperties"] = {"const": 0}
    cursor, fed = cursor_at({"properties": {"sets": unique(item)}}, b'{"sets": '), b'{"sets": '
    sets = [dict.fromkeys(keys, 0) for n in (8, 9, 10) for keys in combinations("abcdefghij", n)]
    with pytest.raises(closer.WorkLimitError, match="drop uniqueItems") as refusal:
        for byte in json.dumps(sets).encode():
            assert cursor.feed(bytes([byte]))
            fed += bytes([byte])
    assert refusal.value.pointer.startswith("/properties/sets")
    with pytest.raises(closer.WorkLimitError):
        cursor.feed(bytes([byte]))
    closed = cursor.close()
    assert closed.text.encode() == fed + closed.suffix


def test_a_search_past_the_limit_of_a_compile_is_a_refusal():
    schema = {"enum": [1, 2, 3]}
    for _ in range(6):
        schema = unique(schema, minItems=3)
    with pytest.raises(closer.SchemaError, match="too many steps") as refusal:
        closer.compile(schema)
    assert refusal.value.pointer.startswith("/items")


def test_long_data_has_the_limit_for_each_byte(monkeypatch):
    monkeypatch.setattr("closer.cursor.cursor.MAX_BYTE_STEPS", 100)
    cursor = closer.compile({"items": {"type": "null"}}).cursor()
    assert not cursor.feed(json.dumps([None] * 200 + [0]).encode())
    assert cursor.feed(json.dumps([None] * 200).encode()) and cursor.complete


def test_closing_goes_on_without_defaults_when_the_steps_run_out(monkeypatch):
    monkeypatch.setattr("closer.cursor.cursor.MAX_CLOSING_STEPS", 2_000)
    properties = {f"k{n}": {"type": "integer", "default": 7} for n in range(60)}
    cursor = cursor_at({"properties": properties, "required": [*properties]}, b"{")
    values = list(json.loads(cursor.close(defaults=True).text).values())
    assert (len(values), values[0], values[-1]) == (60, 7, 0)
