"""MiniMax M3's nested elements, byte by byte and with no engine."""

import json
import random

import jsonschema_rs
import pytest

from serve.decode.overrides.elements import elements_as_json
from serve.model.families import MINIMAX_M3
from tests.support.bytewise import Call, one, pack
from tests.support.chat import tool
from tests.support.families import read_back

REFUSED = "refused"
MARK = MINIMAX_M3.elements.mark
AHEAD = f"{MINIMAX_M3.opening(0)}f{MINIMAX_M3.before_arguments}"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def marked(text):
    """Spells out the sign that stands here for the mark and a bracket."""
    return text.replace("‹", f"{MARK}<")


def read(schema, written):
    call = Call(MINIMAX_M3, one(schema))
    whole = call.takes(pack(AHEAD + marked(f"‹v>{written}‹/v>") + MINIMAX_M3.ending))
    return json.loads(call.text)["v"] if whole and call.streamer.calls else REFUSED


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        (STRING, '</v> "a"\n<item>', '</v> "a"\n<item>'),
        (STRING, "12", "12"),
        ({}, "12", 12),
        ({}, "12 cats", "12 cats"),
        ({}, "", ""),
        (array(STRING), "", []),
        ({"type": "object"}, "", {}),
        (array(STRING), "‹item>1‹/item>‹item>‹/item>", ["1", ""]),
        (
            array(array(INTEGER)),
            "‹item>‹item>1‹/item>‹item>20‹/item>‹/item>‹item>‹/item>",
            [[1, 20], []],
        ),
        ({}, "‹item>‹a b>true‹/a b>‹c>‹item>null‹/item>‹/c>‹/item>", [{"a b": True, "c": [None]}]),
        ({"type": "object"}, "‹item>1‹/item>", {"item": 1}),
        ({}, "‹items>1‹/items>", {"items": 1}),
    ],
)
def test_the_schema_says_what_an_element_holds(schema, written, value):
    assert json.dumps(read(schema, written)) == json.dumps(value)
    assert marked(f"‹v>{written}‹/v>") in MINIMAX_M3.write_call("f", json.dumps({"v": value}))


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ({}, "‹a>1‹/b>"),
        ({}, "‹/w>1‹//w>"),
        ({}, "‹a>1‹/a>‹a>2‹/a>"),
        ({}, "text‹a>1‹/a>"),
        (array(INTEGER), "[1]"),
        (array(INTEGER, maxItems=1), "‹item>1‹/item>‹item>2‹/item>"),
        (array(INTEGER, minItems=1), ""),
    ],
)
def test_what_has_no_reading_is_masked(schema, written):
    assert read(schema, written) == REFUSED


def test_the_text_of_a_prefix_is_a_prefix():
    document = json.dumps({"a": [[1, 20], {"é": 'x"y', "c": []}, None], "b": {"d": -1.5}}).encode()
    syntax = MINIMAX_M3.argument_syntax()
    whole = syntax.write(document)
    assert all(whole.startswith(syntax.write(document[:n])) for n in range(len(document)))


ROW = {"on": {"type": "boolean"}, "s": {"type": "string", "pattern": "^[<>/a]{1,3}$"}}
TABLE = {
    "rows": array({"type": "object", "properties": ROW, "required": ["s"]}, maxItems=2),
    "sizes": array({"type": "integer", "minimum": 1, "maximum": 20}, minItems=1, maxItems=2),
}


def test_vllm_reads_any_legal_call_whole_or_closed_as_it_was_delivered():
    offered, whole, closed = tool("f", TABLE, TABLE), 0, 0
    schema = offered["function"]["parameters"]
    for seed in range(150):
        chance, call = random.Random(seed), Call(MINIMAX_M3, schema)
        streamer = call.streamer
        for _ in range(chance.randrange(70)):
            if legal := streamer.state.legal():
                assert call.takes(bytes(streamer.unread) + bytes((chance.choice(legal),)))
        whole += streamer.ended
        if not streamer.ended:
            streamer.cut("max_tokens")
            before = streamer.arguments_as_written
            streamer.close(pack(MINIMAX_M3.ending + MINIMAX_M3.after_calls))
            # Text that a cut takes back stays among the tokens.
            if not call.plan.tools[0].as_written(call.text.encode()).startswith(before):
                continue
            closed += 1
        raw = bytes(streamer.unread)
        for marker in (MARK, "<tool_call>", "</tool_call>"):
            raw = raw.replace(pack(marker), marker.encode())
        jsonschema_rs.validate(schema, json.loads(call.text))
        assert read_back("minimax-m3", raw.decode(), [offered]) == [("f", json.loads(call.text))]
    assert whole > 20 and closed > 20


@pytest.mark.parametrize(
    ("written", "is_string", "document"),
    [
        ("‹v>25", False, '{"v":25'),
        ("‹v>25‹/v>", True, '{"v":"25" '),
        ('‹v>a"b', True, '{"v":"a\\"b'),
        ("‹v>‹item>1‹/item>‹item>‹k>x‹/k>‹/item>‹/v>‹/invoke>", False, '{"v":[1 ,{"k":"x" } ] } '),
    ],
)
def test_what_the_model_writes_with_no_mask_is_read(written, is_string, document):
    syntax, text = MINIMAX_M3.argument_syntax(), marked(written).encode()
    assert elements_as_json(syntax, text, b'{"v": ', ("v",), is_string).decode() == document
