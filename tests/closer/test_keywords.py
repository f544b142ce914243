"""Each keyword takes what it should and nothing else, and `enforced` agrees."""

import json
from pathlib import Path

import pytest

import closer
from loadtest.schemas.promises import accepts, check_closed, judge, spelled

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}

CASES = {
    "type union": ({"type": ["integer", "null"]}, [1, None, 2.0], [1.5, "1", True]),
    "enum of containers": (
        {"enum": [{"a": 1, "b": [2]}, [], False]},
        [{"b": [2.0], "a": 1}, [], False],
        [{"a": 1}, [[]], 0],
    ),
    "exclusive bounds": ({"exclusiveMinimum": 0, "exclusiveMaximum": 1}, [0.5, 1e-300], [0, 1]),
    "64-bit bounds": ({"maximum": 2**63 - 1}, [2**63 - 1], [2**63, float(2**63)]),
    "decimal multiples": ({"multipleOf": 0.01}, [19.99, 0.07, 3], [0.075, 0.1 + 0.2]),
    "lengths in characters": ({"minLength": 2, "maxLength": 2}, ["😀é", "\n\n"], ["😀", "abc"]),
    "allOf": ({"allOf": [{"multipleOf": 4}, {"multipleOf": 6}]}, [12, 0], [4, 6]),
    "overlapping oneOf": ({"oneOf": [INTEGER, {"minimum": 2}]}, [1, 2.5, "a"], [3, 1.5]),
    "oneOf of closed objects": (
        {"oneOf": [{"type": "object"}, {"properties": {"a": {}}, "additionalProperties": False}]},
        [{"b": 1}, {"a": 1, "b": 1}, 3],
        [{}, {"a": 1}],
    ),
    "long discriminated oneOf": (
        {
            "oneOf": [
                {"type": "object", "properties": {"k": {"const": n}}, "required": ["k"]}
                for n in [*range(40), 7]
            ]
        },
        [{"k": 0}, {"k": 39}],
        [{"k": 7}, {"k": 200}],
    ),
    "not": ({"not": {"items": INTEGER}}, [["a"], [1, None]], [[], [1], "a"]),
    "if": (
        {"if": {"required": ["a"]}, "then": {"required": ["b"]}, "else": {"maxProperties": 1}},
        [{"b": 1, "a": 1}, {"c": 1}],
        [{"a": 1}, {"b": 1, "c": 1}],
    ),
    "dependencies": (
        {"dependencies": {"a": ["b"], "c": {"properties": {"b": INTEGER}}}},
        [{"a": 1, "b": "x"}, {"c": 1, "b": 1}],
        [{"a": 1}, {"b": "x", "c": 1}],
    ),
    "patternProperties": (
        {"patternProperties": {"^x": INTEGER, "y$": {"minimum": 5}}, "additionalProperties": False},
        [{"x": 1, "xy": 5, "y": 5.5}],
        [{"xy": 4}, {"xy": 5.5}, {"z": 1}],
    ),
    "propertyNames": ({"propertyNames": {"enum": ["a", "b"]}}, [{"b": 1}], [{"c": 1}]),
    "property counts": (
        {"minProperties": 1, "maxProperties": 1},
        [{"": 1}],
        [{}, {"a": 1, "b": 1}],
    ),
    "unevaluatedProperties": (
        {
            "anyOf": [{"properties": {"a": INTEGER}}, {"properties": {"b": INTEGER}}],
            "unevaluatedProperties": False,
        },
        [{"a": 1, "b": 1}, {"a": 1}],
        [{"a": 1, "b": "x"}, {"c": 1}],
    ),
    "unevaluatedItems": (
        {"prefixItems": [{}], "contains": STRING, "unevaluatedItems": INTEGER},
        [[None, "a", 1]],
        [[None, "a", None], [None]],
    ),
    "draft 4 tuple": (
        {**DRAFT_4, "items": [INTEGER, STRING], "additionalItems": False},
        [[], [1, "a"]],
        [["a"], [1, "a", 1]],
    ),
    "draft 4 exclusive": ({**DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    "draft 4 knows no const": ({**DRAFT_4, "const": 1}, [1, 2], []),
    "contains": (
        {"contains": INTEGER, "minContains": 2, "maxContains": 2},
        [[1, "a", 2]],
        [[1], [1, 2, 3]],
    ),
    "uniqueItems": (
        {"uniqueItems": True},
        [[1, True, "1", [1], [True]]],
        [[1, 1.0], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]],
    ),
    "draft 7 ignores what is beside $ref": (
        {**DRAFT_7, "definitions": {"n": INTEGER}, "$ref": "#/definitions/n", "maximum": 1},
        [5],
        ["a"],
    ),
    "2020 applies what is beside $ref": (
        {"$defs": {"n": INTEGER}, "$ref": "#/$defs/n", "maximum": 1},
        [1],
        [5],
    ),
    "$id and $anchor": (
        {
            "$id": "https://example.com/a/root",
            "$defs": {"x": {"$id": "x", "$defs": {"y": {"$anchor": "n", **INTEGER}}}},
            "items": {"$ref": "x#n"},
        },
        [[1]],
        [["a"]],
    ),
    "$dynamicRef": (
        {
            "$id": "https://example.com/root",
            "$ref": "list",
            "$defs": {
                "item": {"$dynamicAnchor": "item", **STRING},
                "list": {
                    "$id": "list",
                    "items": {"$dynamicRef": "#item"},
                    "$defs": {"any": {"$dynamicAnchor": "item"}},
                },
            },
        },
        [["a"]],
        [[1]],
    ),
    "nullable": ({"type": "string", "nullable": True}, ["a", None], [1]),
    "draft 7 base64": ({**DRAFT_7, "contentEncoding": "base64"}, ["YQ==", ""], ["YQ", "!"]),
    "notes": ({"description": 5, "x-order": [], "format": "int32", **INTEGER}, [1], ["a"]),
}
# Model-written and model-labelled, each after the public bug report in its `source`.
for line in Path(__file__).with_name("model_written_cases.jsonl").read_bytes().splitlines():
    case = json.loads(line)
    CASES[case["id"]] = (case["schema"], case["valid"], case["invalid"])


@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES.values(), ids=CASES)
def test_takes_the_valid_and_closes_their_prefixes(schema, valid, invalid):
    shape = closer.compile(schema)
    validator = judge(shape.enforced)
    for value in valid + invalid:
        expected = any(value is listed for listed in valid)
        assert accepts(shape, spelled(value)) == expected, value
        assert validator.is_valid(value) == expected, value
    for document in map(spelled, valid):
        cursor = shape.cursor()
        for stop in range(min(len(document), 200)):
            check_closed(cursor.close(), document[:stop], validator)
            cursor.feed(document[stop : stop + 1])


def test_a_draft_4_integer_has_no_fraction():
    shape = closer.compile({**DRAFT_4, **INTEGER})
    assert [accepts(shape, text) for text in (b"10", b"10.0", b"1e1")] == [True, False, False]
