"""An outline admits all that the cursor does, so the engine's masks never bend a reply."""

import json
import random
from contextlib import suppress
from functools import partial

import pytest

import closer
from loadtest.schemas.generator import random_schema
from serve.config import TruncationPolicy
from serve.decode.plan import plan_reply
from serve.decode.states import answer_start, call_start
from serve.errors import ApiError
from serve.matching.codec import SPARE_BYTES
from serve.matching.matcher import CallMatcher
from serve.matching.outline import outline_of
from serve.matching.outline_states import LOST, feed
from serve.matching.states import END, CallFraming, at_end
from serve.matching.syntaxes import builder_of
from serve.model.families import (
    DEEPSEEK_V4,
    GEMMA_4,
    GLM_4_5,
    GLM_4_7,
    HARMONY,
    HERMES,
    KIMI_K3,
    LFM_2,
    LLAMA_4,
    MINIMAX_M3,
    MISTRAL,
    QWEN3_CODER,
)
from serve.request import Message, Request, Tool
from tests.support.bytewise import pack

TRIP = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "unit": {"enum": ["celsius", "fahrenheit"]},
        "days": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["city", "unit"],
}


def plan_for(dialect, tool=None, answer=None):
    tools = (Tool("f", parameters=tool), Tool("f_2", parameters=TRIP)) if tool else ()
    request = Request((Message("user", ""),), tools, answer_schema=answer)
    return plan_reply(request, dialect, TruncationPolicy(), pack)


def outlined(plan, lenient=False):
    def document(target, then):
        outline = outline_of(target.schema.shape, target.separators, lenient)
        return builder_of(outline, target.separators, target.syntax).document(target.tool, then)

    if plan.answer:
        return document(plan.answer, at_end)
    arguments = {target.tool: partial(document, target) for target in plan.tools}
    framing = CallFraming(plan.dialect, pack, arguments, plan.many_calls, plan.first_index)
    return framing.start(plan.dialect.forced_opener)


def walk_together(exact, loose, chance):
    """Along a random legal text. Returns how many of its bytes the outline forced."""
    start, text, forced = loose, b"", 0
    while exact.legal() and len(text) < 200:
        legal = exact.legal()
        assert set(legal) <= set(loose.legal()), text
        assert loose.can_end or not exact.can_end, text
        forced += len(loose.legal()) == 1
        ends = [byte for byte in legal if byte in b"\"']}),:=\n<>/" + SPARE_BYTES]
        byte = chance.choice(ends if ends and chance.random() < 0.4 else legal)
        text, exact, loose = text + bytes((byte,)), exact.step(byte), loose.step(byte)
    assert feed(start, text)[0].legal() == loose.legal()
    return forced


@pytest.mark.parametrize(
    "dialect",
    [
        HERMES,
        MISTRAL,
        HARMONY,
        GLM_4_5,
        GLM_4_7,
        QWEN3_CODER,
        DEEPSEEK_V4,
        GEMMA_4,
        LFM_2,
        LLAMA_4,
        KIMI_K3,
        MINIMAX_M3,
    ],
    ids=lambda d: d.name,
)
def test_random_calls_stay_within_their_outline(dialect):
    walked = 0
    for seed in range(30):
        chance = random.Random(seed)
        inner = random_schema(chance)
        definitions = {key: inner.pop(key) for key in ("$defs",) if key in inner}
        schema = {"type": "object", "properties": {"v": inner, "w": {}}, **definitions}
        with suppress(ApiError, closer.WorkLimitError):
            plan = plan_for(dialect, tool=schema | {"additionalProperties": seed % 3 == 0})
            for lenient in (False, True):
                loose = outlined(plan, lenient)
                walked += bool(walk_together(call_start(plan).state, loose, chance))
    assert walked > 30


def test_random_answers_stay_within_their_outline():
    walked = 0
    for seed in range(150):
        chance = random.Random(seed)
        with suppress(ApiError, closer.WorkLimitError):
            plan = plan_for(HERMES, answer=random_schema(chance))
            walk_together(answer_start(plan.answer).state, outlined(plan, seed % 2 == 1), chance)
            walked += 1
    assert walked > 80


@pytest.mark.parametrize(
    ("dialect", "text", "forced"),
    [
        (HERMES, '<tool_call>\n{"name": "f_', '2", "arguments": {"'),
        (HERMES, '<tool_call>\n{"name": "f_2", "arguments": {"city": "a\\"b"', ', "'),
        (
            HERMES,
            '<tool_call>\n{"name": "f_2", "arguments": {"days": [1], "city": ""',
            ', "unit": "',
        ),
        (
            QWEN3_CODER,
            "<tool_call>\n<function=f_2>\n<parameter=unit>\nf",
            "ahrenheit\n</parameter>\n<parameter=",
        ),
        (GLM_4_7, "<tool_call>f_2<arg_key>c", "ity</arg_key><arg_value>"),
        (GEMMA_4, '<|tool_call>call:f_2{city:<|"|>a<|"|>,u', 'nit:<|"|>'),
        (LFM_2, "<|tool_call_start|>[f_2(unit='f", "ahrenheit', "),
        (LFM_2, '<|tool_call_start|>[f_2(unit="f', 'ahrenheit", '),
        (
            DEEPSEEK_V4,
            DEEPSEEK_V4.write_call("f_2", '{"city": "a"}').partition("parameter>")[0],
            'parameter>\n<｜DSML｜parameter name="',
        ),
    ],
)
def test_an_outline_forces_keys_and_listed_values(dialect, text, forced):
    state, _ = feed(outlined(plan_for(dialect, tool=TRIP)), pack(text))
    matcher = CallMatcher(state)
    matcher.write_forced()
    assert matcher.unread == pack(forced)


def test_alternatives_that_multiply_are_given_up_rather_than_followed():
    either = [
        {"properties": {"a": {"$ref": "#"}, name: {"type": "null"}}, "type": "object"}
        for name in "bc"
    ]
    plan = plan_for(HERMES, answer={"anyOf": either})
    assert feed(outlined(plan), b'{"a": ' * 2)[0] is not LOST
    assert feed(outlined(plan), b'{"a": ' * 20)[0] is LOST


def test_an_outline_stays_small_for_a_large_schema():
    wide = {"enum": [f"value {n}" for n in range(5000)]}
    plan = plan_for(HERMES, answer={"type": "array", "items": wide})
    outline = outline_of(plan.answer.schema.shape, HERMES.separators)
    assert len(repr(outline)) < 1000
    assert feed(outlined(plan), json.dumps(["value 4999"]).encode())[0] is END
