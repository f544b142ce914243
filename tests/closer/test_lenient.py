"""Schemas as real servers emit them."""

import copy
from random import Random

import pytest

import closer
from loadtest.schemas.generator import random_schema, random_value
from loadtest.schemas.promises import accepts, judge, spelled

TEXT = {"type": "string"}
MARKED = TEXT | {"required": True}
NEEDS_A = {"properties": {"a": TEXT}, "required": ["a"]}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"required": None}, {}),
        ({"required": {}}, {}),
        ({"required": True}, {}),
        ({"properties": {"a": MARKED}}, NEEDS_A),
        ({"properties": {"a": MARKED}, "required": ["a"]}, NEEDS_A),
        ({"properties": {"a": TEXT | {"required": False}}}, {"properties": {"a": TEXT}}),
        ({"properties": {"a": TEXT | {"required": False}}, "required": ["a"]}, NEEDS_A),
        (
            {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": MARKED}},
            {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": TEXT}, "required": ["a"]},
        ),
        (
            {"properties": {"b": {"required": True, "properties": {"a": MARKED}}}},
            {"properties": {"b": NEEDS_A}, "required": ["b"]},
        ),
        ({"properties": []}, {"properties": {}}),
        ({"properties": None}, {"properties": {}}),
        ({"properties": {"a": []}}, {"properties": {"a": {}}}),
        ({"enum": None, "items": None, "minimum": None, "const": None}, {"const": None}),
        ({"type": "OBJECT"}, {"type": "object"}),
        ({"type": "String", "nullable": True}, {"type": ["string", "null"]}),
        ({"type": ["str", "int", "None"]}, {"type": ["string", "integer", "null"]}),
        ({"type": ["float", "bool", "dict"]}, {"type": ["number", "boolean", "object"]}),
        ({"type": ["list", "tuple"]}, {"type": "array"}),
        ({"type": "Any"}, {}),
    ],
)
def test_a_spelling_with_one_meaning_is_read_only_when_asked(written, meant):
    before = copy.deepcopy(written)
    shape = closer.compile(written, lenient=True)
    assert (shape.enforced, shape.unenforced) == (closer.compile(meant).enforced, ())
    assert written == before
    with pytest.raises(closer.SchemaError):
        closer.compile(written)


def test_data_and_key_names_are_not_respelled():
    schema = {"properties": {"required": TEXT, "type": {"const": {"type": "STRING", "a": None}}}}
    assert closer.compile(schema, lenient=True).enforced == closer.compile(schema).enforced


@pytest.mark.parametrize(
    ("schema", "left_out", "value"),
    [
        ({"type": "datetime"}, [("", "type")], 1),
        ({"type": None}, [("", "type")], 1),
        ({"required": "a"}, [("", "required")], {}),
        ({"not": {"minimum": "1"}}, [("", "not"), ("/not", "minimum")], 0),
        ({"properties": {"a": "string"}}, [("/properties/a", "schema")], {"a": 1}),
        (
            {"properties": {"a": {"anyOf": [MARKED, {"type": "null"}]}}},
            [("/properties/a/anyOf/0", "required")],
            {},
        ),
        (
            {"properties": ["a"], "additionalProperties": False},
            [("", "additionalProperties"), ("", "properties")],
            {"a": 1},
        ),
        (
            {"allOf": [{"properties": ["a"]}], "unevaluatedProperties": False},
            [("", "unevaluatedProperties"), ("/allOf/0", "properties")],
            {"a": 1},
        ),
        ({"prefixItems": TEXT, "items": False}, [("", "items"), ("", "prefixItems")], [1]),
    ],
)
def test_what_has_no_one_meaning_is_refused_or_reported(schema, left_out, value):
    with pytest.raises(closer.SchemaError):
        closer.compile(schema, lenient=True)
    with pytest.raises(closer.SchemaError):
        closer.compile(schema, on_unsupported="report")
    shape = closer.compile(schema, lenient=True, on_unsupported="report")
    assert [(u.pointer, u.keyword) for u in shape.unenforced] == left_out
    assert accepts(shape, spelled(value)) and judge(shape.enforced).is_valid(value)


def test_any_json_compiles_to_a_plain_schema_or_is_refused():
    for seed in range(300):
        rng = Random(seed)
        holder = schema = random_schema(rng)
        while rng.random() < 0.6 and (nested := [v for v in holder.values() if type(v) is dict]):
            holder = rng.choice(nested)
        holder[rng.choice([*holder, "required", "type", "dependencies"])] = random_value(rng)
        try:
            shape = closer.compile(schema, extra_keys=False, on_unsupported="report", lenient=True)
        except closer.SchemaError:
            continue
        closer.compile(shape.enforced)
        validator = judge(shape.enforced)
        for value in (random_value(rng) for _ in range(10)):
            assert validator.is_valid(value) or not accepts(shape, spelled(value)), seed


@pytest.mark.parametrize(
    "pattern",
    [
        "(?i)^(ab|k)$",
        "^a(?i:b)c?$",
        "^(a(?i)b)c?$",
        "(?i)^a(?-i:b)c?$",
        "^(?i:a(?-i)b|k)c?$",
        "(?i)^[a-k]{1,40}$",
        "(?i)^[^a-k]+$",
        r"(?i)^\x61\u0042$",
        r"(?i)^\w+$",
        r"(?i)^\W$",
        r"(?i)^[\d-k]$",
        r"(?i)^\p{Lu}+$",
        "(?i)^(?!k)(?<x>[(]|é|ς|ß|i|.b)$",
    ],
)
def test_a_case_flag_means_what_it_does_to_the_validator(pattern):
    shape = closer.compile({"pattern": pattern}, lenient=True)
    written = judge({"pattern": pattern.replace(r"\d-k", r"\d\-k")})
    enforced = judge(shape.enforced)
    assert "(?i" not in shape.enforced["pattern"]
    for text in ("ab", "aB", "Ab", "AB", "aBc", "aBC", "ABc", *"kK\u212alLéÉΣς\u1e9eİI\u0131-(1"):
        valid = written.is_valid(text)
        assert accepts(shape, spelled(text)) == enforced.is_valid(text) == valid, text


@pytest.mark.parametrize("pattern", ["(?s).", "(?im)a", "a(?i)*", "((?i)?i)a", "(?i:a", "(?i)a)"])
def test_other_flags_are_refused(pattern):
    with pytest.raises(closer.SchemaError):
        closer.compile({"pattern": pattern}, lenient=True)
