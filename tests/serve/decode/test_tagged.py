"""Tagged arguments, byte by byte and with no engine."""

import json
import random

import jsonschema_rs
import pytest

from serve.model.families import DEEPSEEK_V4, GEMMA_4, GLM_4_5, GLM_4_7, LFM_2, LLAMA_4, QWEN3_CODER
from serve.request import Tool
from tests.support.bytewise import Call, one, pack

UNTYPED = [GLM_4_7, GLM_4_5, QWEN3_CODER]
untyped_tags = pytest.mark.parametrize("dialect", UNTYPED, ids=lambda dialect: dialect.name)
every_syntax = pytest.mark.parametrize(
    "dialect", [*UNTYPED, DEEPSEEK_V4, GEMMA_4, LFM_2, LLAMA_4], ids=lambda dialect: dialect.name
)


def read(dialect, value_schema, written):
    call, tags = Call(dialect, one(value_schema)), dialect.tags
    before = f"{dialect.opening(0)}f{dialect.before_arguments}{tags.before_key}v{tags.before_value}"
    if not call.takes(pack(before) + written.encode() + pack(tags.after_value + dialect.ending)):
        return "refused"
    return json.loads(call.text)["v"]


@untyped_tags
@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, "12", "12"),
        ({"type": "string"}, "", ""),
        ({"type": "string"}, '\n "a"\\n\t\x1b é\n\n', '\n "a"\\n\t\x1b é\n\n'),
        (
            {"type": "string"},
            "a</arg_value></tool_call></function>",
            "a</arg_value></tool_call></function>",
        ),
        ({"type": "integer"}, "12", 12),
        ({"type": "integer"}, "twelve", "refused"),
        ({"type": "integer"}, '1, "v": 2', "refused"),
        ({"type": "boolean"}, "false", False),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "nullify", "nullify"),
        ({"anyOf": [{"type": "string"}, {"type": "integer", "maximum": 9}]}, "12", "12"),
        ({}, '{"a": ["}", "\\"", 1]}', {"a": ["}", '"', 1]}),
        ({}, "{not json", "{not json"),
        ({}, '"quoted"', '"quoted"'),
        ({"enum": ["a", "ab", 1, 10]}, "a", "a"),
        ({"enum": ["a", "ab", 1, 10]}, "1", 1),
        ({"type": "array", "items": {"type": "string"}}, '["x\\ny"]', ["x\ny"]),
        ({"const": "a\n</parameter>\nb"}, "a\n</parameter>\nb", "a\n</parameter>\nb"),
    ],
)
def test_a_value_is_typed_by_its_schema(dialect, schema, written, value):
    found = read(dialect, schema, written)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("tag", ["\n</parameter>", "</parameter>"])
def test_a_closing_tag_that_is_plain_text_ends_a_free_string(tag):
    assert read(QWEN3_CODER, {"type": "string"}, f"a{tag} b") == "refused"
    call = Call(QWEN3_CODER, one({"type": "string"}))
    assert call.takes(pack(f"<tool_call>\n<function=f>\n<parameter=v>\na{tag}\n</function>"))
    assert call.text == '{"v": "a"}'


def test_python_s_literals_are_read_only_where_the_family_writes_them():
    assert read(QWEN3_CODER, {"type": "boolean"}, "True") is True
    assert read(QWEN3_CODER, {"type": "string"}, "True") == "True"
    assert read(QWEN3_CODER, {"type": ["string", "null"]}, "None") is None
    assert read(GLM_4_7, {"type": "boolean"}, "True") == "refused"


@pytest.mark.parametrize("schema", [{"minLength": 20}, {"pattern": "\\.py$"}])
def test_a_string_that_may_not_end_yet_cannot_swallow_the_next_argument(schema):
    written = "Bug\n</parameter>\n<parameter=body>\nin main.py"
    assert read(QWEN3_CODER, {"type": "string", **schema}, written) == "refused"


@untyped_tags
@pytest.mark.parametrize(
    ("schema", "written", "kept"),
    [
        ({"type": ["string", "integer"]}, "48151", 48151),
        ({}, '{"a": "one two', {"a": "one two"}),
        ({"anyOf": [{"type": "number"}, {"type": "string", "pattern": "^[0-9]+$"}]}, "125$", 125),
        ({"type": "string"}, "two\nlines", "two\nlines"),
    ],
)
def test_a_cut_keeps_a_value_whose_type_is_still_open(dialect, schema, written, kept):
    call, tags = (
        Call(dialect, {"properties": {"v": schema, "w": {}}, "type": "object"}),
        dialect.tags,
    )
    before = f"{dialect.opening(0)}f{dialect.before_arguments}{tags.before_key}v{tags.before_value}"
    assert call.takes(pack(before + written.replace("$", tags.after_value)))
    call.streamer.cut("max_tokens")
    call.streamer.close(b"")
    assert json.loads(call.text) == {"v": kept}
    kinds = [repair.kind for repair in call.streamer.repairs if repair.pointer == "/v"]
    assert kinds == ([] if written.endswith("$") else ["cut"])


@pytest.mark.parametrize("name", ["f", "f_all"])
@pytest.mark.parametrize("arguments", ["{}", '{"v": 1}'])
def test_a_name_that_nothing_ends_may_begin_another(name, arguments):
    schema = {"type": "object", "properties": {"v": {"type": "integer"}}}
    call = Call(GLM_4_7, schema, Tool("f_all", parameters=schema))
    assert call.takes(pack(GLM_4_7.write_call(name, arguments)))
    assert (call.name, call.text) == (name, arguments)


WILD = {
    "type": "object",
    "properties": {
        "a": {"type": ["string", "integer", "boolean", "null"], "maxLength": 3},
        "ab": {"enum": [1, 10, "1", "x\ny", "", "<"]},
        "a>b": {"type": "array", "items": {"enum": ["]", 2]}, "maxItems": 2},
        'q"': {"type": "string", "pattern": '^[\\n<"\\\\]{2,4}$'},
        "n": {"type": "number", "minimum": 1.5, "maximum": 12},
        "o": {"type": "object", "properties": {"k": {"type": "boolean"}}},
    },
    "patternProperties": {"^z[>\n]?$": {"const": True}},
    "additionalProperties": False,
    "required": ["n", "ab"],
}


@every_syntax
def test_any_legal_text_cut_anywhere_closes_to_a_valid_call_that_keeps_what_was_streamed(dialect):
    validator, whole = jsonschema_rs.validator_for(WILD), 0
    for seed in range(150):
        chance, call = random.Random(seed), Call(dialect, WILD)
        streamer = call.streamer
        choices = chance.randrange(60)
        while choices and not streamer.ended:
            legal = streamer.state.legal()
            choices -= len(legal) > 1
            assert all(streamer.state.step(byte) for byte in legal[:8])
            byte = chance.choice(legal[:1] if chance.random() < 0.3 else legal)
            assert call.takes(bytes(streamer.unread) + bytes((byte,)))
            streamer.stream()
        whole += streamer.ended
        if not streamer.ended:
            streamer.cut("max_tokens")
            streamer.close(b"")
        assert validator.is_valid(json.loads(call.text)), seed
    assert 10 < whole < 140


@every_syntax
def test_the_text_of_a_prefix_is_a_prefix_of_the_text(dialect):
    arguments = {"a": 'é"\\\n\x01{', "n": -1.5, "o": {"a": ["}, ", None]}, "t": True, "z": ""}
    text = json.dumps(arguments, ensure_ascii=False, separators=dialect.separators)
    write = Call(dialect, {"type": "object"}).plan.tools[0].as_written
    whole = write(text.encode())
    assert whole in pack(dialect.write_call("f", text))
    call = Call(dialect, {"type": "object"})
    assert call.takes(
        pack(f"{dialect.opening(0)}f{dialect.before_arguments}") + whole + pack(dialect.ending)
    )
    assert json.loads(call.text) == arguments
    assert all(whole.startswith(write(text.encode()[:end])) for end in range(len(text)))
