"""The last check gives the right verdict where `jsonschema-rs` alone would give up, or not end."""

import json
from random import Random

import pytest

import closer
from loadtest.schemas.generator import random_schema, random_value
from loadtest.schemas.promises import judge
from serve.validation import Validator

TODO, RUNAWAY = r".*\bTODO\b", r"^(?!(\w+\s?)+\b!)[a-z]+$"
PROSE = "word " * 400


def nested(leaf, wrap, depth):
    return leaf if not depth else wrap(nested(leaf, wrap, depth - 1))


def doubling(leaf, depth=30):
    def either(level):
        return {
            "anyOf": [{"$ref": f"#/$defs/{level}"}, {"$ref": f"#/$defs/{level}", "maxItems": 1}]
        }

    levels = {f"{level}": either(level + 1) for level in range(depth)}
    return {"$defs": {**levels, f"{depth}": leaf}, "$ref": "#/$defs/0"}


UNEVALUATED = nested(
    {"properties": {"a": {"type": "null"}}},
    lambda inner: {"anyOf": [inner], "unevaluatedProperties": False},
    40,
)
CASES = {
    "a word in long text": ({"pattern": TODO}, PROSE + "\n TODO", PROSE),
    "the same, negated": ({"not": {"pattern": TODO}}, PROSE, PROSE + "\n TODO"),
    "backtracking": ({"pattern": RUNAWAY}, "a" * 40, "a" * 40 + "A"),
    "backtracking, negated": ({"not": {"pattern": RUNAWAY}}, "a" * 40 + "A", "a" * 40),
    "a pattern for keys": (
        {"patternProperties": {RUNAWAY: {"type": "null"}}, "additionalProperties": {"const": 1}},
        {"a" * 40: None},
        {"a" * 40: 1},
    ),
    "references that double": (doubling({"minimum": 3}), 3, 2),
    "nested unevaluated keys": (UNEVALUATED, {"a": None}, {"a": None, "b": 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_is_right_where_the_validator_gives_up(case):
    schema, valid, invalid = CASES[case]
    validator = Validator(closer.compile(schema))
    assert validator.accepts(json.dumps(valid).encode())
    assert not validator.accepts(json.dumps(invalid).encode())
    assert len(validator.errors(invalid)) < 50_000


def test_ordinary_documents_are_judged_without_the_cursor_as_the_plain_validator_does(monkeypatch):
    monkeypatch.delattr(closer.Shape, "cursor")
    verdicts = set()
    for seed in range(300):
        chance = Random(seed)
        try:
            shape = closer.compile(random_schema(chance))
        except closer.SchemaError:
            continue
        validator, plain = Validator(shape), judge(shape.enforced)
        for value in (random_value(chance) for _ in range(20)):
            verdict = validator.accepts(json.dumps(value).encode())
            assert verdict == plain.is_valid(value), (seed, value)
            verdicts.add(verdict)
    assert verdicts == {True, False}
