"""Which keys `extra_keys=False` lets through. Every document here is valid unless it says not."""

import json
from random import Random

import pytest

import closer
from loadtest.schemas.generator import random_schema, random_value
from loadtest.schemas.promises import SEPARATORS, accepts, judge, spelled

TEXT, COUNT = {"type": "string"}, {"type": "integer"}
EMPTY = {"type": "object", "properties": {}}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def having(*required, **properties):
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def takes(schema, document, **options):
    assert judge(schema).is_valid(document)
    cursor = closer.compile(schema, extra_keys=False, **options).cursor(separators=SEPARATORS)
    return cursor.feed(json.dumps(document).encode()) and cursor.complete


A = having(a=COUNT)
IF_ONE = {"if": having("a", a={"const": 1})}
NAMED = {
    "a sibling of anyOf": {"anyOf": [A, having(b=TEXT)]},
    "a sibling that requires it": {"anyOf": [having("a", a=COUNT), having("b", b=TEXT)]},
    "a nested sibling": {"anyOf": [A, {"anyOf": [having(b=TEXT), having(c=TEXT)]}]},
    "then, not taken": A | IF_ONE | {"then": having(b=TEXT)},
    "else, not taken": A | {"if": having(a={"const": 2}), "else": having(b=TEXT)},
    "several that are not taken": A
    | {"allOf": [IF_ONE | {"then": having(b=kind)} for kind in (COUNT, TEXT)]},
    "forbidden only by then": A | IF_ONE | {"then": having(b=False)},
    "required by then": A | IF_ONE | {"then": {"required": ["b"]}},
    "tested by if": A | {"if": having(a={"const": 1}, b={"const": "x"}), "then": False},
    "under not": A | {"not": {"required": ["b", "c"]}},
    "required by a branch of anyOf": A | {"anyOf": [{"required": ["a"]}, {"required": ["b", "c"]}]},
    "required by a branch of oneOf": A | {"oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]},
    "dependentRequired": A | {"dependentRequired": {"c": ["b"]}},
    "dependentSchemas": A | {"dependentSchemas": {"c": having(b=TEXT)}},
    "dependencies": DRAFT_7 | A | {"dependencies": {"c": ["b"]}},
    "default": A | {"default": {"b": "x"}},
    "examples": A | {"examples": [{"a": 1}, {"b": "x"}]},
    "example": A | {"example": {"b": "x"}},
    "examples beside $ref": {"$ref": "#/$defs/a", "$defs": {"a": A}, "examples": [{"b": "x"}]},
    "discriminator": A | {"discriminator": {"propertyName": "b"}},
    "properties that $ref hides": DRAFT_7
    | {"$ref": "#/definitions/a", "definitions": {"a": A}, "properties": {"b": TEXT}},
    "then in draft 4": DRAFT_4 | A | IF_ONE | {"then": {"required": ["b"]}},
}


@pytest.mark.parametrize("schema", NAMED.values(), ids=NAMED)
def test_a_key_that_the_schema_names_is_taken_and_the_object_stays_closed(schema):
    assert takes(schema, {"a": 2, "b": "y"})
    assert takes(schema, {"b": "y", "a": 2})
    assert not takes(schema, {"a": 2, "z": "y"})


@pytest.mark.parametrize(
    "name", ["a sibling of anyOf", "then, not taken", "dependentSchemas", "a nested sibling"]
)
def test_such_a_key_keeps_the_values_that_it_is_declared_with(name):
    assert not takes(NAMED[name], {"a": 2, "b": []})


def test_an_example_names_keys_at_every_depth():
    schema = having(rows={"items": A}, by_name={"additionalProperties": dict(A)})
    schema["examples"] = [{"rows": [{"b": 1}], "by_name": {"x": {"c": 1}}}]
    assert takes(schema, {"rows": [{"a": 1, "b": 2}], "by_name": {"y": {"a": 1, "c": 2}}})
    assert not takes(schema, {"rows": [{"c": 2}]})


def test_an_embedded_resource_takes_the_keys_that_kubernetes_adds():
    schema = A | {"x-kubernetes-embedded-resource": True}
    assert takes(schema, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}})
    assert not takes(schema, {"z": 1})


FREE_FORM = {
    "then": IF_ONE | {"then": having(b=TEXT)},
    "then, beside empty properties": EMPTY | IF_ONE | {"then": having(b=TEXT)},
    "else": {"if": having(a={"const": 2}), "else": having(b=TEXT)},
    "dependentSchemas": {"dependentSchemas": {"a": having(b=TEXT)}},
    "not": EMPTY | {"not": having(a={"const": 2})},
    "a map in allOf": {"allOf": [A, {"additionalProperties": COUNT}]},
    "Kubernetes": A | {"x-kubernetes-preserve-unknown-fields": True},
    "Kubernetes in allOf": {"allOf": [A, {"x-kubernetes-preserve-unknown-fields": True}]},
}


@pytest.mark.parametrize("schema", FREE_FORM.values(), ids=FREE_FORM)
def test_a_free_form_object_takes_any_key(schema):
    assert takes(having(options=schema), {"options": {"a": 1, "z": 1}})


@pytest.mark.parametrize(
    "test",
    [
        {"if": having(options=A), "then": {"required": ["options"]}, "else": False},
        {"not": having(options={"not": A})},
    ],
)
def test_testing_a_member_does_not_close_it(test):
    assert takes(having(options={"type": "object"}) | test, {"options": {"a": 1, "z": 1}})


def test_contains_does_not_close_an_item():
    assert takes({"type": "array", "contains": having("a", a=COUNT)}, [{"a": 1, "z": 1}])
    assert not takes({"items": having(b=TEXT), "contains": A}, [{"a": 1, "z": 1}])


def test_a_member_that_then_describes_is_closed():
    schema = having(a=COUNT, options={"type": "object"}) | IF_ONE | {"then": having(options=A)}
    assert not takes(schema, {"a": 1, "options": {"z": 1}})


def test_other_keys_may_be_invited_beside_a_reference_that_hides_it():
    member = {"$ref": "#/definitions/a", "additionalProperties": True}
    schema = DRAFT_7 | having(open=member, closed={"$ref": "#/definitions/a"})
    schema["definitions"] = {"a": A}
    assert takes(schema, {"open": {"z": 1}})
    assert not takes(schema, {"closed": {"z": 1}})


@pytest.mark.parametrize(
    ("keyword", "required"), [("anyOf", ()), ("anyOf", ("kind",)), ("oneOf", ("kind",))]
)
@pytest.mark.parametrize(("cat", "dog"), [("cat", "dog"), (True, False)])
def test_objects_of_different_kinds_share_no_keys(keyword, required, cat, dog):
    pets = [
        having(*required, kind={"const": cat}, lives=COUNT),
        having(*required, kind={"const": dog}, tricks=COUNT),
    ]
    schema = {keyword: pets, "default": {"kind": dog, "tricks": 1}}
    cursor = closer.compile(schema, extra_keys=False).cursor(separators=SEPARATORS)
    assert cursor.feed(b'{"kind": %b, "lives": 9' % spelled(cat))
    assert not cursor.feed(b",")


def test_a_sibling_that_forbids_other_keys_lends_none():
    schema = {"anyOf": [A, having(b=TEXT) | {"additionalProperties": False}]}
    assert not takes(schema, {"a": 1, "b": "y"})


@pytest.mark.parametrize("schema", [EMPTY, {"$ref": "#/$defs/none", "$defs": {"none": EMPTY}}])
def test_only_a_tool_means_no_keys_by_empty_properties(schema):
    assert takes(schema, {"z": 1}, free_form_root=True)
    assert not takes(schema, {"z": 1}, root_type="object")
    assert not takes(A, {"z": 1}, free_form_root=True)


def test_a_named_key_never_gets_past_the_schema():
    for seed in range(150):
        rng = Random(seed)
        schema = {"allOf": [rng.choice(list(NAMED.values())[:14]), random_schema(rng)]}
        schema["$defs"] = schema["allOf"][1].pop("$defs")
        schema["allOf"][1].pop("type", None)
        try:
            shape = closer.compile(schema, extra_keys=False)
        except closer.SchemaError:
            continue
        validator = judge(schema)
        for _ in range(30):
            value = {key: random_value(rng, 0) for key in rng.sample("abc", rng.randrange(4))}
            assert validator.is_valid(value) or not accepts(shape, spelled(value)), seed
