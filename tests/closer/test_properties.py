"""Seeded properties. `python -m loadtest.schemas.fuzz` checks the first for as long as wanted."""

import json
from functools import cache
from itertools import permutations, product

import pytest

import closer
from loadtest.schemas.fuzz import check_seed
from loadtest.schemas.promises import judge


def test_random_schemas_keep_every_promise():
    assert sum(map(check_seed, range(50))) > 30


def arrays(items, longest):
    return [list(a) for size in range(longest + 1) for a in product(items, repeat=size)]


def objects(keys, values):
    orders = [order for size in range(len(keys) + 1) for order in permutations(keys, size)]
    return [
        dict(zip(order, members, strict=True))
        for order in orders
        for members in product(values, repeat=len(order))
    ]


SCALARS = [1, 22, "x", None]
FINITE = {
    "integers": ({"minimum": -30, "maximum": 995, "multipleOf": 7}, range(-99, 999)),
    "decimals": (
        {"minimum": 0.3, "maximum": 11, "multipleOf": 0.75},
        [*range(15), *(n / 4 for n in range(60))],
    ),
    "strings": (
        {"pattern": "^(a(bb|😀)|éé|b+\n)$", "maxLength": 2},
        ["".join(chars) for chars in arrays("ab😀é\n", 3)],
    ),
    "unique": (
        {"items": {"enum": [1, 10, 12, "x"]}, "uniqueItems": True, "minItems": 3},
        arrays([1, 10, 12, "x"], 4),
    ),
    "unique arrays": (
        {"items": {"enum": [[], [1], [1, 22], {"a": 1}]}, "uniqueItems": True, "minItems": 2},
        arrays([[], [1], [1, 22], {"a": 1}], 4),
    ),
    "contains": (
        {"items": {"enum": SCALARS}, "contains": {"type": "null"}, "maxContains": 1, "maxItems": 3},
        arrays(SCALARS, 3),
    ),
    "objects": (
        {
            "propertyNames": {"enum": ["a", "bb", "bccc"]},
            "additionalProperties": {"enum": SCALARS},
            "oneOf": [{"required": ["bccc"]}, {"minProperties": 2}],
            "not": {"additionalProperties": {"type": "integer"}},
        },
        objects(["a", "bb", "bccc"], SCALARS),
    ),
}


@pytest.mark.parametrize(("schema", "candidates"), FINITE.values(), ids=FINITE)
def test_brute_force_finds_no_shorter_completion(schema, candidates):
    kinds = {int: "number", str: "string", list: "array", dict: "object"}
    schema = {**schema, "type": kinds[type(candidates[0])]}
    documents = [
        json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
        for value in filter(judge(schema).is_valid, candidates)
    ]
    assert len(documents) > 1

    @cache
    def fewest(prefix):
        return min(len(text) for text in documents if text.startswith(prefix)) - len(prefix)

    shape = closer.compile(schema)
    for prefix in {text[:stop] for text in documents for stop in range(len(text) + 1)}:
        for cursor in (shape.cursor(), shape.cursor(separators=(",", ":"))):
            assert cursor.feed(prefix)
            assert len(cursor.close().suffix) == fewest(prefix), prefix
