"""Whole calls: what is forced, what is sampled, and what the client gets."""

import asyncio
import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from serve.events import CallOpened, Started
from serve.model.families import HERMES
from serve.wire.chat.request import ChatRequest
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    chosen_tokens,
    named,
    tool,
)
from tests.support.scripted_server import call, script

PARIS = {"city": "Paris", "unit": "celsius"}
PARIS_CALL = call("get_weather", json.dumps(PARIS))
MOOD = {"type": "object", "properties": {"mood": {"enum": ["calm", "busy"]}}, "required": ["mood"]}


@pytest.mark.parametrize("tool_choice", ["auto", "required", named(WEATHER)])
async def test_the_call_is_the_one_that_the_model_meant(scripted, tool_choice):
    choice = await scripted.choice(PARIS_CALL, tools=[DELETE, WEATHER], tool_choice=tool_choice)
    assert calls_of(choice) == [("get_weather", PARIS)]
    assert choice["message"]["content"] is None
    assert choice["finish_reason"] == "tool_calls"
    assert "closure" not in choice


async def test_only_decisions_count_against_the_budget(scripted):
    reply = await scripted.reply(PARIS_CALL, tools=[WEATHER], tool_choice=named(WEATHER))
    # `city`, `Paris`, the quote that ends it, and `c`.
    assert chosen_tokens(reply) == 4
    exact = await scripted.choice(
        PARIS_CALL, tools=[WEATHER], tool_choice=named(WEATHER), max_tokens=4
    )
    assert exact["finish_reason"] == "tool_calls"


@pytest.mark.parametrize(
    "arguments",
    [PARIS, {"unit": "fahrenheit", "city": "/tmp"}, {"city": "", "unit": "celsius"}],
)
async def test_forced_text_keeps_the_models_own_tokenisation(scripted, arguments):
    text = call("get_weather", json.dumps(arguments))
    body = {"tools": [WEATHER], "tool_choice": named(WEATHER), "logprobs": True}
    choice = await scripted.choice(text, **body)
    usual = scripted.engine.hf_tokenizer.encode(text, add_special_tokens=False)
    assert [bytes(entry["bytes"]) for entry in choice["logprobs"]["content"]] == [
        scripted.tokenizer.spell(token) for token in usual
    ]


@pytest.mark.parametrize(
    "text", ['say "hi"\\ now\n', "Zürich 東京 🦦", "close it with </tool_call> or <|end_of_text|>"]
)
@pytest.mark.parametrize("forced", [False, True])
async def test_awkward_strings_arrive_unchanged(scripted, text, forced):
    note = tool("note", {"text": {"const": text} if forced else {"type": "string"}}, ["text"])
    arguments = json.dumps({"text": text}, ensure_ascii=False)
    choice = await scripted.choice(call("note", arguments), tools=[note])
    assert calls_of(choice) == [("note", {"text": text})]


async def test_enum_values_that_differ_inside_a_character(scripted):
    accent = tool("accent", {"letter": {"enum": ["é", "è", "🦦", "🦥"]}}, ["letter"])
    for letter in "è🦥":
        choice = await scripted.choice(call("accent", f'{{"letter": "{letter}"}}'), tools=[accent])
        assert calls_of(choice) == [("accent", {"letter": letter})]


async def test_a_name_that_is_a_prefix_of_another(scripted):
    tools = [tool("get", {}), tool("get_all", {}), tool("get.one-2", {})]
    for name in ("get", "get_all", "get.one-2"):
        assert calls_of(await scripted.choice(call(name, "{}"), tools=tools)) == [(name, {})]


@pytest.mark.parametrize("parameters", [None, {}, {"type": "object", "properties": {}}])
async def test_a_tool_without_parameters_needs_no_sampling(scripted, parameters):
    bell = {"type": "function", "function": {"name": "ring", "parameters": parameters}}
    reply = await scripted.reply("", tools=[bell], tool_choice=named(bell))
    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert reply["usage"]["completion_tokens_details"]["sampled_tokens"] == 0


async def test_parallel_calls(scripted):
    text = PARIS_CALL + "\n" + call("delete_files", '{"path": "/a"}')
    both = await scripted.choice(text, tools=[WEATHER, DELETE])
    assert calls_of(both) == [("get_weather", PARIS), ("delete_files", {"path": "/a"})]
    assert len({each["id"] for each in both["message"]["tool_calls"]}) == 2
    for limit in ({"parallel_tool_calls": False}, {"tool_choice": named(WEATHER)}):
        one = await scripted.choice(text, tools=[WEATHER, DELETE], **limit)
        assert (calls_of(one), one["finish_reason"]) == ([("get_weather", PARIS)], "tool_calls")


async def test_a_line_break_after_a_call_is_not_another_call(scripted):
    for budget in (2, None):
        text = call("ring", "{}") + "\n"
        choice = await scripted.choice(text, tools=[tool("ring", {})], max_tokens=budget)
        assert calls_of(choice) == [("ring", {})]


async def test_text_before_a_call_is_content(scripted):
    choice = await scripted.choice("Let me look.\n" + PARIS_CALL, tools=[WEATHER])
    assert choice["message"]["content"] == "Let me look."
    assert calls_of(choice) == [("get_weather", PARIS)]


@pytest.mark.parametrize("opening", ["[[call]]\n", "[[call]]: "])
async def test_an_opener_of_several_tokens(closing, opening):
    server = closing.variant(dialect=replace(HERMES, opener="[[call]]", closer="[[end]]"))
    text = "See [[1]]. " + PARIS_CALL.replace("<tool_call>\n", opening)
    choice = await server.choice(text, tools=[WEATHER], max_tokens=40, parallel_tool_calls=False)
    assert choice["message"]["content"] == "See [[1]]."
    assert_executable(choice, [WEATHER])


async def test_tool_choice_none_gives_text_without_framing(scripted):
    choice = await scripted.choice(PARIS_CALL, tools=[WEATHER], tool_choice="none", max_tokens=1)
    assert not calls_of(choice)
    assert "<tool_call>" not in choice["message"]["content"]


async def test_what_the_automaton_lets_through_the_cursor_stops(scripted):
    short = tool("short", {"text": {"type": "string", "maxLength": 300}}, ["text"])
    wanted = "many words " * 40
    reply = await scripted.reply(
        call("short", json.dumps({"text": wanted})),
        tools=[short],
        tool_choice=named(short),
        on_override="force",
    )
    assert calls_of(reply["choices"][0]) == [("short", {"text": wanted[:300]})]
    assert reply["choices"][0]["finish_reason"] == "tool_calls"


@pytest.mark.parametrize(
    "wrong", ['{"city": "Paris"}', '{"city": "a", "city": "b"}', '{"town": 1}', '{"city": 3}', "[]"]
)
async def test_a_model_that_wants_an_invalid_call_cannot_write_it(closing, wrong):
    choice = await closing.choice(call("get_weather", wrong), tools=[WEATHER], max_tokens=20)
    assert_executable(choice, [WEATHER])


async def test_a_number_cannot_end_an_object_that_lacks_a_key(closing):
    keys = {name: {"type": "integer"} for name in "abcdefghij"}
    many = tool("many", keys, keys)
    choice = await closing.choice(call("many", '{"a": 1}'), tools=[many], max_tokens=12)
    assert_executable(choice, [many])


async def test_a_format_and_tools_leave_the_model_free_to_use_either(scripted):
    body = {"tools": [WEATHER], "response_format": answer_format(MOOD)}
    assert calls_of(await scripted.choice(PARIS_CALL, **body)) == [("get_weather", PARIS)]
    answer = await scripted.choice('{"mood": "busy"}', **body)
    assert (answer["message"]["content"], answer["finish_reason"]) == ('{"mood": "busy"}', "stop")
    prose = await scripted.choice("< 3 degrees, I would say.", **body)
    assert json.loads(prose["message"]["content"])["mood"] in ("calm", "busy")
    assert calls_of(await scripted.choice(PARIS_CALL, **body, tool_choice="required"))


async def test_the_model_is_shown_the_description_beside_a_schema(scripted):
    described = answer_format({"type": "integer"})
    described["json_schema"]["description"] = "⟦42⟧"
    assert (await scripted.choice("7", response_format=described))["message"]["content"] == "42"


async def test_beside_tools_only_an_answer_follows_the_formats_description(scripted):
    described = {
        "type": "string",
        "description": f"⟦0x{json.dumps('as described').encode().hex()}⟧",
    }
    body = {"tools": [WEATHER], "response_format": answer_format(described)}
    assert calls_of(await scripted.choice(PARIS_CALL, **body)) == [("get_weather", PARIS)]
    assert (await scripted.choice('"unaware"', **body))["message"]["content"] == '"as described"'


@pytest.mark.parametrize(
    ("response_format", "text"),
    [
        ({"type": "json_object"}, '{"any": [1, {"key": null}], "more": "x"}'),
        (answer_format({"type": "integer"}), "12345"),
        (answer_format({"type": "string"}), '"just text"'),
        (answer_format({"type": "array", "items": {"type": "number"}}), "[1.5, -2e3]"),
    ],
)
async def test_formats_of_every_root_type(scripted, response_format, text):
    choice = await scripted.choice(text, response_format=response_format)
    assert (choice["message"]["content"], choice["finish_reason"]) == (text, "stop")


async def test_stop_strings_apply_to_text_only(scripted):
    text = await scripted.choice("One, two. Three", stop=["two. T", "never"])
    assert (text["message"]["content"], text["finish_reason"]) == ("One, ", "stop")
    with_call = await scripted.choice(PARIS_CALL, tools=[WEATHER], stop=["Paris", "\n"])
    assert calls_of(with_call) == [("get_weather", PARIS)]
    formatted = await scripted.choice(
        '{"mood": "busy"}', response_format=answer_format(MOOD), stop="busy"
    )
    assert formatted["message"]["content"] == '{"mood": "busy"}'


async def test_several_choices(scripted):
    body = {"tools": [WEATHER], "tool_choice": "required"}
    one, three = [await scripted.reply(PARIS_CALL, **body, n=n) for n in (1, 3)]
    assert [calls_of(choice) for choice in three["choices"]] == [[("get_weather", PARIS)]] * 3
    assert three["usage"]["prompt_tokens"] == one["usage"]["prompt_tokens"]
    assert three["usage"]["completion_tokens"] == 3 * one["usage"]["completion_tokens"]


async def test_a_document_that_fails_validation_is_never_a_reply(closing, monkeypatch):
    from serve.decode.document import PartialDocument

    def faulty_close(document):
        document.finish(b'"}')
        return b"", []

    monkeypatch.setattr(PartialDocument, "close", faulty_close)
    body = {"messages": script(PARIS_CALL), "tools": [WEATHER], "max_tokens": 3}
    assert (await closing.post(**body)).status_code == 500
    chunks = await closing.chunks(**body)
    assert "independent validation" in chunks[-1]["error"]["message"]
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks[:-1])


async def test_a_long_forced_run_lets_other_work_go_on():
    import closer
    from serve.decode.states import InDocument
    from serve.matching.matcher import CallMatcher
    from serve.matching.states import END

    shape = closer.compile(
        {"items": {"const": 7}, "type": "array", "minItems": 2000, "maxItems": 2000}
    )
    matcher = CallMatcher(
        InDocument(SimpleNamespace(tool=None), shape.cursor(separators=(",", ":")), lambda: END)
    )
    matcher.write_forced()
    writing = asyncio.create_task(matcher.write_all_forced())
    seen = [0]
    while not writing.done():
        seen.append(len(matcher.unread))
        await asyncio.sleep(0)
    assert json.loads(matcher.unread) == [7] * 2000
    assert max(after - before for before, after in itertools.pairwise(seen)) <= 512


async def test_a_call_does_not_begin_to_stream_while_it_waits_for_a_slot(scripted):
    body = {"messages": script(PARIS_CALL), "tools": [WEATHER], "tool_choice": "required"}
    started, *rest = [
        batch async for batch in scripted.stream(ChatRequest.model_validate(body).to_request())
    ]
    assert [type(event) for event in started] == [Started]
    assert isinstance(rest[0][0], CallOpened)
