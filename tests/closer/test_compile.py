import copy
import pickle
import subprocess
import sys
from random import Random
from typing import Literal

import pytest
from pydantic import BaseModel, Field

import closer
from loadtest.schemas.generator import random_schema, random_value
from loadtest.schemas.promises import SEPARATORS, accepts, judge

BACK_REFERENCE = {"pattern": r"(a)\1"}


def required(schema):
    return {"type": "object", "properties": {"seat": schema}, "required": ["seat"]}


def refusal(schema, **options):
    with pytest.raises(closer.SchemaError) as caught:
        closer.compile(schema, **options)
    return caught.value


def test_a_refusal_gives_the_place_and_the_way_out_and_pickles():
    error = pickle.loads(pickle.dumps(refusal(required({"enum": []}))))
    assert (error.pointer, error.keyword) == ("/properties/seat", "enum")
    assert str(error) == (
        "/properties/seat: enum is empty, so no call can fit; list at least one value"
    )


@pytest.mark.parametrize(
    ("seat", "keyword"),
    [
        ("string", "properties"),
        ({"type": "text"}, "type"),
        ({"required": True}, "required"),
        ({"minimum": float("nan")}, "minimum"),
        ({"const": "\ud800"}, "const"),
        ({"pattern": "("}, "pattern"),
        ({"pattern": "(?i)a"}, "pattern"),
        ({"pattern": "(?:(?=a))*"}, "pattern"),
        (BACK_REFERENCE, "pattern"),
        ({"$ref": "https://example.invalid/seat"}, "$ref"),
        ({"$ref": "#/$defs/missing"}, "$ref"),
        ({"$ref": "#/properties/seat"}, "$ref"),
        ({"type": "array", "not": {"uniqueItems": True}}, "uniqueItems"),
        ({"type": "string", "minLength": 3, "maxLength": 2}, "minLength"),
        ({"type": "string", "pattern": "^a$", "minLength": 2}, "pattern"),
        ({"type": "integer", "minimum": 1, "maximum": 4, "multipleOf": 5}, "multipleOf"),
        ({"type": "integer", "enum": ["1"]}, "enum"),
        ({"oneOf": [{}, {}]}, "oneOf"),
        ({"type": "object", "required": ["a"], "additionalProperties": False}, "required"),
        (
            {"type": "array", "items": {"const": 1}, "uniqueItems": True, "minItems": 2},
            "uniqueItems",
        ),
    ],
)
def test_refusals_name_the_place_and_the_keyword(seat, keyword):
    error = refusal(required(seat))
    assert error.pointer.removesuffix("/not") == "/properties/seat"
    assert error.keyword == keyword


def test_a_recursion_with_no_end_is_refused():
    assert "recursion" in refusal(required({"$ref": "#"})).reason


def test_root_type_narrows_the_root_but_not_references_to_it():
    shape = closer.compile({"properties": {"a": {"$ref": "#"}}}, root_type="object")
    assert (accepts(shape, b'{"a": 1}'), accepts(shape, b"1")) == (True, False)
    assert not judge(shape.enforced).is_valid(1)
    assert refusal({"type": "string"}, root_type="object").keyword == "type"


@pytest.mark.parametrize(
    ("seat", "left_out", "value"),
    [
        ({**BACK_REFERENCE, "type": "string"}, [("", "pattern")], b'"b"'),
        ({"not": BACK_REFERENCE}, [("", "not"), ("/not", "pattern")], b'"b"'),
        ({"oneOf": [BACK_REFERENCE, {}]}, [("", "oneOf"), ("/oneOf/0", "pattern")], b'"b"'),
        (
            {"patternProperties": {r"(a)\1": {}}, "additionalProperties": False},
            [("", "additionalProperties"), ("", "patternProperties")],
            b'{"aa": 1}',
        ),
        (
            {"allOf": [{"$ref": "other.json"}], "unevaluatedItems": False},
            [("", "unevaluatedItems"), ("/allOf/0", "$ref")],
            b"[1]",
        ),
        ({"not": {"uniqueItems": True}}, [("", "not"), ("/not", "uniqueItems")], b"[1, 1]"),
    ],
)
def test_report_lists_what_it_leaves_out_and_only_ever_admits_more(seat, left_out, value):
    shape = closer.compile(required(seat), on_unsupported="report")
    reported = [(u.pointer.removeprefix("/properties/seat"), u.keyword) for u in shape.unenforced]
    assert reported == left_out
    assert accepts(shape, b'{"seat": %b}' % value)
    assert not judge(shape.enforced).is_valid({})


def test_enforced_keeps_the_assertions_as_they_were_written():
    schema = required({"type": "integer", "minimum": 1})
    enforced = closer.compile({**schema, "title": "A note"}).enforced
    assert enforced == {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def test_compiles_a_pydantic_model():
    class Booking(BaseModel):
        cabin: Literal["economy", "first"]
        seats: int = Field(ge=2)

    cursor = closer.compile(Booking).cursor(separators=SEPARATORS)
    assert Booking.model_validate_json(cursor.close().text) == Booking(cabin="first", seats=2)


def test_any_json_compiles_or_is_refused_and_is_left_as_it_was():
    for seed in range(400):
        rng = Random(seed)
        schema = random_schema(rng)
        holder = schema
        while nested := [v for v in holder.values() if isinstance(v, dict) and v]:
            if rng.random() < 0.5:
                break
            holder = rng.choice(nested)
        holder[rng.choice([*holder, "$id", "$schema", "dependencies"])] = random_value(rng)
        before = copy.deepcopy(schema)
        try:
            shape = closer.compile(schema, on_unsupported=rng.choice(["error", "report"]))
        except closer.SchemaError as error:
            assert error.reason
        else:
            judge(shape.enforced)
        assert schema == before


def test_imports_no_heavy_package():
    heavy = "{'ray', 'vllm', 'torch', 'xgrammar', 'redis', 'pydantic', 'numpy'}"
    program = f"import sys, closer; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
