import subprocess
import sys
from random import Random

import pytest
import xgrammar

import closer
from closer.strings.formats import FORMATS
from grammar_service.ebnf import to_ebnf
from loadtest.schemas.generator import random_schema
from loadtest.schemas.promises import SEPARATORS, walk

LEAD, TAIL = '", "arguments": ', "}\n"
COMPILER = xgrammar.GrammarCompiler(
    xgrammar.TokenizerInfo([bytes([byte]) for byte in range(256)]), max_threads=1
)
TREE = {
    "type": "object",
    "properties": {"size": {"enum": ["s", "l"]}, "parts": {"$ref": "#/$defs/parts"}},
    "required": ["size", "parts"],
    "$defs": {"parts": {"type": "array", "items": {"$ref": "#"}}},
}


def ebnf(schema):
    return to_ebnf(closer.compile(schema, extra_keys=False), lead=LEAD, tail=TAIL)


def admits(grammar, text, *, whole=True):
    matcher = xgrammar.GrammarMatcher(grammar, terminate_without_stop_token=True)
    if not whole:
        return matcher.accept_string(LEAD + text)
    return matcher.accept_string((LEAD + text + TAIL).encode()) and matcher.is_terminated()


def assert_admits_walks(schema, rng):
    shape = closer.compile(schema, extra_keys=False)
    grammar = COMPILER.compile_grammar(ebnf(schema))
    for _ in range(8):
        cursor = shape.cursor(separators=SEPARATORS)
        list(walk(cursor, rng, 80))
        assert admits(grammar, cursor.close().text), (schema, cursor.close().text)


def test_admits_what_the_cursor_admits():
    compiled = 0
    for seed in range(100):
        rng = Random(seed)
        try:
            assert_admits_walks(random_schema(rng), rng)
        except closer.SchemaError:
            continue
        compiled += 1
    assert compiled > 60


@pytest.mark.parametrize("name", FORMATS)
def test_admits_each_format(name):
    assert_admits_walks({"type": "string", "format": name}, Random(name))


@pytest.mark.parametrize(("low", "high"), [(-120, 1005), (7, 7), (0.25, 10.5), (-3.5, -0.01)])
def test_is_exact_on_numeric_ranges(low, high):
    grammar = COMPILER.compile_grammar(ebnf({"type": "number", "minimum": low, "maximum": high}))
    for value in [*range(-130, 1100), *(n / 100 for n in range(-400, 1100))]:
        assert admits(grammar, str(value)) == (low <= value <= high), value


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "string", "format": "date"}, '"2026-02-3'),
        ({"type": "string", "format": "uri"}, '"https://a b'),
        ({"type": "string", "format": "email"}, '"a@b@'),
        ({"type": "string"}, r'"\udc00'),
        ({"type": "integer"}, "1" * 21),
        ({"type": "number", "multipleOf": 0.01}, "1.234"),
        (TREE, '{"size": "s"}'),
        (TREE, '{"size": "s", "parts": [],'),
        ({"type": "array", "maxItems": 2}, "[1, 2,"),
    ],
)
def test_is_tight_where_the_cursor_does_not_mask(schema, text):
    grammar = COMPILER.compile_grammar(ebnf(schema))
    assert not admits(grammar, text, whole=False)
    assert admits(grammar, text[:1], whole=False)


def test_lengths_and_uniqueness_are_left_out():
    strings = {"type": "array", "items": {"type": "string"}}
    limited = {"type": "array", "items": {"type": "string", "maxLength": 200}, "uniqueItems": True}
    assert ebnf({**limited, "maxItems": 500}) == ebnf(strings)


def test_a_respelled_schema_has_the_same_text():
    respelled = {
        "definitions": {"x": {"items": {"$ref": "#", "title": "Part"}, "type": "array"}},
        "required": ["parts", "size"],
        "properties": {
            "parts": {"$ref": "#/definitions/x", "default": []},
            "size": {"description": "How big.", "enum": ["l", "s"], "default": "s"},
        },
        "type": "object",
    }
    assert ebnf(respelled) == ebnf(TREE) != ebnf({**TREE, "required": ["size"]})


def test_the_text_is_the_same_in_every_process_and_needs_no_xgrammar():
    program = """
import contextlib, random, sys, closer
from grammar_service.ebnf import to_ebnf
from loadtest.schemas.generator import random_schema
for seed in range(60):
    with contextlib.suppress(closer.SchemaError):
        print(to_ebnf(closer.compile(random_schema(random.Random(seed)))))
assert "xgrammar" not in sys.modules
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second != b""
