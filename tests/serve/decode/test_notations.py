"""Python's calls, Gemma's notation and tags with types, byte by byte and with no engine."""

import ast
import json
import random
import warnings
from dataclasses import replace

import jsonschema_rs
import pytest

from serve.decode.overrides.notation import as_json
from serve.model.dialect import Notation, Tags
from serve.model.families import (
    DEEPSEEK_V4,
    GEMMA_4,
    HERMES,
    KIMI_K3,
    LFM_2,
    LLAMA_4,
    MINIMAX_M3,
    QWEN3_CODER,
)
from tests.support.bytewise import Call, one, pack

REFUSED = "refused"
STRING, ANY_OBJECT = {"type": "string"}, {"type": "object"}


def ahead(dialect):
    return pack(f"{dialect.opening(0)}f{dialect.after_name(dialect.first_index(0))}")


def gemma(text):
    """Here ` stands for its quote."""
    return text.replace("`", '<|"|>')


def read(dialect, schema, written):
    call = Call(dialect, schema)
    whole = call.takes(ahead(dialect) + pack(written + dialect.ending))
    return json.loads(call.text) if whole and call.streamer.calls else REFUSED


def python_reads(written):
    with warnings.catch_warnings(action="ignore"):  # Of an unknown escape.
        (call,) = ast.parse(written).body[0].value.elts
    names = {"true": True, "false": False, "null": None, "__builtins__": {}}
    values = {each.arg: eval(ast.unparse(each.value), names) for each in call.keywords}
    return json.loads(json.dumps(values))  # Joins surrogates.


PYTHON_VALUES = [
    r"""'it\'s "so"'""",
    r'''"it's \"so\""''',
    r"'\d+\.\w \\d \/'",
    r"'\n\t\r\a\b\f\v\x1b\xe9\u00e9\ud83e\udda6'",
    "'é\t🦦), g(v=1)]'",
    "''",
    "-1.5e-3",
    "[True, false, None, null, [], {}]",
    """{'a': [1, {"b'": 'c'}], "d=": False}""",
]


@pytest.mark.parametrize("dialect", [LFM_2, LLAMA_4], ids=lambda dialect: dialect.name)
@pytest.mark.parametrize("value", PYTHON_VALUES)
def test_a_value_means_what_it_does_in_python(dialect, value):
    written = f"v={value}, w=1"
    meant = python_reads(f"[f({written})]")
    assert json.dumps(read(dialect, ANY_OBJECT, written)) == json.dumps(meant)
    unmasked = as_json(dialect.argument_syntax(), f"{written})]".encode(), b"", ())
    assert json.dumps(json.loads(unmasked)) == json.dumps(meant)


@pytest.mark.parametrize(
    "written",
    [r"v='\1'", r"v='\N{DASH}'", r"v='\ud83e'", "v='a\"", "'a'", "v=1,  w=2", "v=1, v=2", "v=a"],
)
def test_what_python_would_read_in_another_way_is_masked(written):
    assert read(LFM_2, ANY_OBJECT, written) == REFUSED


def test_a_line_break_needs_no_escape_only_where_the_family_writes_it_so():
    assert read(LFM_2, one(STRING), "v='a\nb'") == {"v": "a\nb"}
    assert read(LLAMA_4, one(STRING), "v='a\nb'") == REFUSED


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("", {}),
        ('a:`"\\n\n},b:`,b:12', {"a": '"\\n\n},b:', "b": 12}),
        ("a:[`1`,1,null,{b c:{},d:``}]", {"a": ["1", 1, None, {"b c": {}, "d": ""}]}),
        ("a:1, b:2", REFUSED),
        ("a:1,a:2", REFUSED),
        ('a:"b"', REFUSED),
        ('a:{"b":1}', REFUSED),
    ],
)
def test_gemma_s_strings_are_raw_and_its_keys_bare(written, arguments):
    assert read(GEMMA_4, ANY_OBJECT, gemma(written)) == arguments
    if arguments != REFUSED:
        unmasked = as_json(GEMMA_4.argument_syntax(pack), pack(gemma(written + "}")), b"", ())
        assert json.loads(unmasked) == arguments
        assert GEMMA_4.write_call("f", json.dumps(arguments)).count(gemma(f"f{{{written}}}")) == 1


@pytest.mark.parametrize("dialect", [GEMMA_4, LFM_2], ids=lambda dialect: dialect.name)
@pytest.mark.parametrize("key", ["dc", "dc:title", "dc=title", "from", "ids[]", "a b", "a, b", ")"])
def test_a_listed_key_may_hold_the_notation_s_own_signs(dialect, key):
    keys = ("dc", "dc:title", "dc=title", key)
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in keys}}
    document = json.dumps({key: 1}).encode()
    written = dialect.argument_syntax().write(document)
    assert read(dialect, schema, written.decode()) == {key: 1}
    ended = written + dialect.after_arguments.encode()
    assert json.loads(as_json(dialect.argument_syntax(), ended, b"{", (key,))) == {key: 1}


@pytest.mark.parametrize(
    ("schema", "is_string", "written", "value"),
    [
        ({}, "true", "12", "12"),
        ({}, "false", "12", 12),
        ({}, "true", "null", "null"),
        ({}, "false", '{"a": ["<"]}', {"a": ["<"]}),
        ({}, "true", "\n</parameter></", "\n</parameter></"),
        ({}, "false", "twelve", REFUSED),
        ({}, "false", '"a"', REFUSED),
        (STRING, "false", "12", REFUSED),
        ({"type": "integer"}, "true", "12", REFUSED),
    ],
)
def test_dsml_says_whether_a_value_is_a_string(schema, is_string, written, value):
    tagged = f'<｜DSML｜parameter name="v" string="{is_string}">{written}</｜DSML｜parameter>\n'
    assert read(DEEPSEEK_V4, one(schema), tagged) == (value if value == REFUSED else {"v": value})


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        ("string", "12", "12"),
        ("number", "-1.5", -1.5),
        ("boolean", "false", False),
        ("null", "null", None),
        ("array", '[{"a": "]"}]', [{"a": "]"}]),
        ("object", "{}", {}),
        ("number", "true", REFUSED),
        ("array", "{}", REFUSED),
    ],
)
def test_kimi_k3_names_each_value_s_type(kind, written, value):
    tagged = f'<|open|>argument key="v" type="{kind}"<|sep|>{written}<|close|>argument<|sep|>'
    assert read(KIMI_K3, one({}), tagged) == (value if value == REFUSED else {"v": value})
    if value != REFUSED:
        assert tagged in KIMI_K3.write_call("f", json.dumps({"v": value}))


@pytest.mark.parametrize("written", ["", "\n"])
def test_a_dsml_call_with_no_arguments_may_have_an_empty_line(written):
    assert read(DEEPSEEK_V4, ANY_OBJECT, written) == {}
    assert read(DEEPSEEK_V4, one(STRING), written) == REFUSED


AWKWARD = {"type": "string", "pattern": "^['\"\\\\\n\x1bdx/é]{1,4}$"}
POINT = {"k'": {"type": "boolean"}, "s": AWKWARD}
NESTED = {
    "type": "object",
    "properties": {
        "s": AWKWARD,
        "list": {"type": "array", "items": {"enum": ["it's", "a", 1, 10, None]}, "maxItems": 2},
        "point": {"type": "object", "properties": POINT, "required": list(POINT)},
        "yes": {"const": True},
    },
    "required": ["s", "list", "point", "yes"],
}


def test_python_reads_any_legal_call_whole_or_closed_as_they_were_delivered():
    validator, whole, closed = jsonschema_rs.validator_for(NESTED), 0, 0
    for seed in range(200):
        chance, call = random.Random(seed), Call(LLAMA_4, NESTED)
        streamer = call.streamer
        for _ in range(chance.randrange(50)):
            if legal := streamer.state.legal():
                assert all(streamer.state.step(byte) for byte in legal)
                assert call.takes(bytes(streamer.unread) + bytes((chance.choice(legal),)))
        whole += streamer.ended
        if not streamer.ended:
            # Text that a cut takes back, or half an escape, stays among the tokens.
            length = len(streamer.document.text)
            streamer.document.cut()
            if len(streamer.document.text) < length or b"\\" in streamer.unread[-5:]:
                continue
            streamer.cut("max_tokens")
            streamer.close(b")]")
            closed += 1
        written = streamer.unread.decode().removeprefix(LLAMA_4.opener)
        assert python_reads(written) == json.loads(call.text), seed
        assert validator.is_valid(json.loads(call.text))
    assert whole > 40 and closed > 40


@pytest.mark.parametrize(
    "dialect",
    [QWEN3_CODER, DEEPSEEK_V4, GEMMA_4, LFM_2, KIMI_K3, MINIMAX_M3],
    ids=lambda dialect: dialect.name,
)
def test_a_cut_at_any_byte_leaves_a_valid_call(dialect):
    point = {"type": "object", "properties": POINT, "required": list(POINT)}
    value = {"anyOf": [{"enum": ["a", None]}, point, {"type": "array", "items": point}]}
    schema = {"type": "object", "properties": {"v": value, "w": value}, "required": ["v"]}
    for seed in range(100):
        chance, call = random.Random(seed), Call(dialect, schema)
        streamer = call.streamer
        for _ in range(chance.randrange(12)):
            if legal := streamer.state.legal():
                assert call.takes(bytes(streamer.unread) + bytes((chance.choice(legal),)))
                streamer.stream()
        streamer.cut("max_tokens")
        streamer.close(b"")
        jsonschema_rs.validate(schema, json.loads(call.text))


CUT_SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"type": "integer"},
        "s": STRING,
        "sure": {"type": "boolean"},
        "paths": {"type": "array", "items": STRING},
        "rows": {"type": "array", "items": ANY_OBJECT},
    },
}


@pytest.mark.parametrize(
    "dialect", [DEEPSEEK_V4, GEMMA_4, LFM_2, KIMI_K3], ids=lambda dialect: dialect.name
)
@pytest.mark.parametrize(
    "begun",
    [
        '{"n": 25',
        '{"n": 25, ',
        '{"n": 25, "s"',
        '{"n": 25, "s": "',
        '{"s": "a", "sure": ',
        '{"s": "a b',
        '{"paths": [',
        '{"paths": ["a"',
        '{"paths": ["a", ',
        '{"rows": [{}, ',
        '{"rows": [{"a": ',
    ],
)
def test_a_cut_keeps_and_reports_what_it_would_in_json(dialect, begun):
    def closed(call, text):
        assert call.takes(text)
        call.streamer.cut("max_tokens")
        call.streamer.close(b"")
        return json.loads(call.text), call.streamer.repairs

    in_json = closed(Call(HERMES, CUT_SCHEMA), ahead(HERMES) + begun.encode())
    call = Call(dialect, CUT_SCHEMA)
    spaced = begun.replace(", ", dialect.separators[0]).replace(": ", dialect.separators[1])
    assert closed(call, ahead(dialect) + call.plan.tools[0].as_written(spaced.encode())) == in_json


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: Notation("=>", ("'",)), "after_key"),
        (lambda: Notation("=", ()), "quotes"),
        (lambda: Notation("=", ("'", "<q>")), "quotes"),
        (lambda: replace(LFM_2, after_arguments=";"), "after_arguments"),
        (lambda: replace(LFM_2, tags=DEEPSEEK_V4.tags), "tags"),
        (lambda: Tags("<k>", "<v>", "</v>", before_string="s"), "before_string"),
        (lambda: replace(DEEPSEEK_V4, before_calls="Calls:"), "before_calls"),
    ],
)
def test_a_record_that_could_not_be_followed_is_refused(make, problem):
    with pytest.raises(ValueError, match=problem):
        make()
