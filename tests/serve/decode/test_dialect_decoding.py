import json
from dataclasses import replace

import pytest

from serve.model.families import (
    DEEPSEEK_V4,
    DIALECTS,
    HERMES,
    KIMI_K2,
    LLAMA_3,
    LLAMA_4,
    QWEN3_CODER,
)
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    chosen_tokens,
    repairs_of,
    tool,
)
from tests.support.scripted_server import script
from tests.support.scripts import answering, calling, every_dialect

PARIS = ("get_weather", {"city": "Paris", "unit": "fahrenheit"})
WIPE = ("delete_files", {"dry_run": True, "path": "/a b"})
TOOLS = [WEATHER, DELETE]
MOOD = {"properties": {"mood": {"enum": ["calm", "busy"]}}, "required": ["mood"], "type": "object"}


@every_dialect
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_the_calls_that_the_model_wants_arrive_as_json(speaking, dialect, tool_choice):
    wanted = [PARIS, WIPE] if dialect.parallel else [WIPE]
    unforced = dialect.opener * (dialect.optional_opener and tool_choice == "auto")
    reply = await speaking(dialect).reply(
        unforced + calling(dialect, *wanted), tools=TOOLS, tool_choice=tool_choice
    )
    (choice,) = reply["choices"]
    assert (calls_of(choice), choice["finish_reason"]) == (wanted, "tool_calls")
    assert not choice["message"]["content"]
    assert chosen_tokens(reply) < reply["usage"]["completion_tokens"] * 0.7


@every_dialect
async def test_a_cut_keeps_the_likeliest_tool_and_value_and_invents_no_second_call(
    speaking, dialect
):
    server, text = speaking(dialect), calling(dialect, PARIS, *[WIPE] * dialect.parallel)
    for budget in range(1, 9):
        reply = await server.buffered(
            messages=script(text),
            tools=TOOLS,
            tool_choice="required",
            max_tokens=budget,
            on_truncation="close",
        )
        (choice,) = reply["choices"]
        assert_executable(choice, TOOLS)
        assert chosen_tokens(reply) <= budget
        assert [name for name, _ in calls_of(choice)] in ([PARIS[0]], [PARIS[0], WIPE[0]])
        if calls_of(choice)[0][1]["city"] == "Paris":
            assert calls_of(choice)[0] == PARIS


@every_dialect
async def test_a_call_cut_at_its_opener_is_named_by_the_model(speaking, dialect):
    server = speaking(dialect)
    unforced = dialect.opener * dialect.optional_opener
    tokens = server.tokenizer.encode_markup(unforced + dialect.forced_opener)
    budget = 1 if dialect.before_answer else len(tokens)
    choice = await server.choice(
        unforced + calling(dialect, WIPE), tools=TOOLS, max_tokens=budget, on_truncation="close"
    )
    assert calls_of(choice)[0][0] == "delete_files"
    assert repairs_of(choice)[0] == (None, "chosen")


@every_dialect
async def test_each_decision_is_scored_in_the_family_s_own_spelling(speaking, dialect):
    wanted = [PARIS, WIPE] if dialect.parallel else [PARIS]
    reply = await speaking(dialect).buffered(
        messages=script(calling(dialect, *wanted)), tools=TOOLS, choice_logprobs=True
    )
    records = reply["choices"][0]["choice_logprobs"]
    assert {"call", "tool", "key", "enum"} <= {record["kind"] for record in records}
    for record in records:
        likeliest = max(record["options"], key=lambda option: option["posterior"])
        assert likeliest["value"] == record["chosen"], record
        assert record["probed_mass"] > 0.5, record


@pytest.mark.parametrize(
    "name", ["glm-4.7", "qwen3-coder", "deepseek-v4", "gemma4", "lfm2", "kimi-k3", "minimax-m3"]
)
@pytest.mark.parametrize(("value", "chosen"), [("text", "string"), (None, "null")])
async def test_a_string_is_weighed_against_the_other_types(speaking, name, value, chosen):
    offered = tool("f", {"v": {"type": ["string", "null"]}}, ["v"])
    choice = await speaking(name).choice(
        calling(DIALECTS[name], ("f", {"v": value})),
        tools=[offered],
        choice_logprobs={"kinds": ["union"]},
    )
    (record,) = choice["choice_logprobs"]
    posteriors = {option["value"]: option["posterior"] for option in record["options"]}
    assert (record["chosen"], posteriors.keys()) == (chosen, {"string", "null"})
    assert posteriors[chosen] > 0.8


@pytest.mark.parametrize(
    ("written", "chosen"),
    [
        ("'a'", "a"),
        ('"a"', "a"),
        ('"ab"', "ab"),
        ("1", 1),
        ("10", 10),
        ("True", True),
        ("true", True),
    ],
)
async def test_each_of_python_s_spellings_counts_for_its_option(speaking, written, chosen):
    offered = tool("f", {"v": {"enum": ["a", "ab", 1, 10, True]}}, ["v"])
    choice = await speaking("lfm2").choice(
        f"<|tool_call_start|>[f(v={written})]<|tool_call_end|>",
        tools=[offered],
        choice_logprobs={"kinds": ["enum"]},
    )
    (record,) = choice["choice_logprobs"]
    likeliest = max(record["options"], key=lambda option: option["logprob"])
    assert repr(likeliest["value"]) == repr(record["chosen"]) == repr(chosen)
    assert record["probed_mass"] > 0.6


@pytest.mark.parametrize(
    "name", ["deepseek-v4", "gemma4", "lfm2", "llama4", "kimi-k3", "minimax-m3"]
)
async def test_a_call_in_another_syntax_is_drafted_within_one_request(speaking, name):
    server, text = speaking(name), {"type": "string"}
    stop = {"type": "object", "properties": {"at": {"type": "number"}, "paid": {"type": "boolean"}}}
    fields = {"title": text, "stops": {"type": "array", "items": stop}, "tags": {"items": text}}
    wanted = {
        "title": "Tea with Ada and Grace at the old harbour, then a long walk along the sea wall",
        "stops": [{"at": 12.5, "paid": True}],
        "tags": ["walk"],
    }
    body = {"tools": [tool("plan", fields, fields)], "tool_choice": "required"}
    body |= {
        "messages": script(calling(DIALECTS[name], ("plan", wanted))),
        "reasoning_effort": "none",
    }
    reply, few = await server.counted(server.buffered(**body))
    plain, many = await server.counted(server.buffered(**body, guess=False))
    assert calls_of(reply["choices"][0]) == calls_of(plain["choices"][0]) == [("plan", wanted)]
    assert few["steps"] < many["steps"] * 0.7
    assert few["admissions"] <= 1 + bool(DIALECTS[name].thinking)  # It looks for a thought first.


@pytest.mark.parametrize("name", ["deepseek-v4", "gemma4", "kimi-k3", "minimax-m3"])
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_a_call_in_another_syntax_follows_its_thought(speaking, name, tool_choice):
    dialect = DIALECTS[name]
    thinking = dialect.thinking
    text = f"{thinking.opener}Hm.{thinking.closer}{thinking.after}{calling(dialect, PARIS)}"
    choice = await speaking(name).choice(text, tools=TOOLS, tool_choice=tool_choice)
    assert (calls_of(choice), choice["message"]["content"]) == ([PARIS], None)
    assert choice["message"]["reasoning"] == "Hm."


@pytest.mark.parametrize("tools", [None, TOOLS], ids=["plain", "with tools"])
async def test_kimi_k3_s_answer_ends_with_its_block(speaking, tools):
    server = speaking("kimi-k3")
    text = "<|open|>think<|sep|>Hm.<|close|>think<|sep|><|open|>response<|sep|>It is sunny."
    text += "<|close|>response<|sep|><|close|>message<|sep|>"
    choice = await server.choice(text, tools=tools)
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("Hm.", "It is sunny.")
    assert (choice["finish_reason"], choice.get("stop_reason")) == ("stop", None)
    for budget in range(1, 18):
        message = (await server.choice(text, tools=tools, max_tokens=budget))["message"]
        assert "It is sunny.".startswith(message["content"] or "")
        assert "Hm.".startswith(message.get("reasoning") or "")


@pytest.mark.parametrize("name", ["kimi-k3", "minimax-m3"])
@pytest.mark.parametrize(
    ("value", "pointer", "wanted"),
    [
        ([{"n": 1}, {"n": 250}], "/v/1/n", "250"),
        ([{"n": 1, "unit": "stone"}], "/v/0/unit", "stone"),
        ([{"n": 1}, {"n": 2}, {"n": 3}], "/v", '[{"n": 1}, {"n": 2}, {"n": 3}]'),
    ],
)
async def test_a_nested_value_is_not_bent(speaking, name, value, pointer, wanted):
    row = {"n": {"type": "integer", "maximum": 99}, "unit": {"enum": ["kg", "st"]}}
    rows = {"type": "array", "items": {"type": "object", "properties": row}, "maxItems": 2}
    text = f"{calling(DIALECTS[name], ('f', {'v': value}))}‖No."
    choice = await speaking(name).choice(text, tools=[tool("f", {"v": rows}, ["v"])])
    (override,) = choice["overrides"]
    assert (calls_of(choice), override["pointer"], override["wanted"]) == ([], pointer, wanted)


async def test_dsml_s_empty_line_is_not_masked_into_an_argument(speaking):
    text = calling(DEEPSEEK_V4, ("f", {})).replace('">\n', '">\n\n')
    reply = await speaking(DEEPSEEK_V4).reply(text, tools=[tool("f", {"v": {}})], logprobs=True)
    (choice,) = reply["choices"]
    assert "".join(each["token"] for each in choice["logprobs"]["content"]) == text
    assert calls_of(choice) == [("f", {})]


@pytest.mark.parametrize("keys", ["^dc:[a-z]+$", "^[a-z]+:[a-z]+$"])
async def test_a_bare_key_holds_the_colon_that_its_pattern_asks_for(speaking, keys):
    labels = {"type": "object", "propertyNames": {"pattern": keys}, "additionalProperties": {}}
    wanted = ("f", {"v": {"dc:creator": "Ada"}})
    text, tools = calling(DIALECTS["gemma4"], wanted), [tool("f", {"v": labels})]
    choice = await speaking("gemma4").choice(text, tools=tools)
    assert (calls_of(choice), choice.get("overrides")) == ([wanted], None)


@every_dialect
async def test_the_dialect_s_own_tags_stay_text_in_a_string(speaking, dialect):
    path = " ".join(dialect.texts)
    if (syntax := dialect.argument_syntax()) and not (quote := syntax.top.strings[0]).escapes:
        # This model would mean these as the end of the string.
        for ending in (quote.closer.decode().strip(), "</｜DSML｜", "<|close|>", "]<]minimax[>["):
            path = path.replace(ending, "")
    wanted = ("delete_files", {"path": path})
    choice = await speaking(dialect).choice(calling(dialect, wanted), tools=TOOLS)
    assert calls_of(choice) == [wanted]


@every_dialect
async def test_prose_is_content_and_shows_no_framing(speaking, dialect):
    choice = await speaking(dialect).choice(answering(dialect, "It is sunny."), tools=TOOLS)
    assert (choice["message"]["content"], choice["finish_reason"]) == ("It is sunny.", "stop")


@every_dialect
async def test_with_a_format_the_model_calls_or_answers_as_it_would_without(speaking, dialect):
    server, body = speaking(dialect), {"tools": TOOLS, "response_format": answer_format(MOOD)}
    assert calls_of(await server.choice(calling(dialect, PARIS), **body)) == [PARIS]
    formatted = await server.choice(answering(dialect, {"mood": "busy"}), **body)
    assert json.loads(formatted["message"]["content"]) == {"mood": "busy"}
    for budget in (1, 2, 100):
        reply = await server.reply(
            answering(dialect, "I am calm."), max_tokens=budget, on_truncation="close", **body
        )
        assert json.loads(reply["choices"][0]["message"]["content"])["mood"] in ("calm", "busy")
        assert chosen_tokens(reply) <= min(budget, 3)


@pytest.mark.parametrize(("name", "lead"), [("kimi-k2", "Let me check."), ("hermes", "\n\n")])
async def test_a_call_after_a_preamble_is_not_taken_for_an_answer(speaking, name, lead):
    choice = await speaking(name).choice(
        lead + calling(DIALECTS[name], PARIS), tools=TOOLS, response_format=answer_format(MOOD)
    )
    assert (calls_of(choice), choice["message"]["content"]) == ([PARIS], None)


@pytest.mark.parametrize(
    "dialect", [LLAMA_3, LLAMA_4, QWEN3_CODER, DEEPSEEK_V4], ids=lambda dialect: dialect.name
)
@pytest.mark.parametrize("more", [{}, {"response_format": answer_format(MOOD)}])
async def test_a_call_without_its_opener_is_still_a_call(speaking, dialect, more):
    text = calling(dialect, PARIS).lstrip().removeprefix(dialect.opener).lstrip()
    choice = await speaking(dialect).choice(text, tools=TOOLS, **more)
    assert (calls_of(choice), choice["message"]["content"]) == ([PARIS], None)


@pytest.mark.parametrize(
    "opening",
    [
        '{"type": "function", "name": "get_weather", "parameters": ',
        '{"name":"get_weather","parameters": ',
        '\n{\n  "name": "get_weather",\n  "parameters": ',
    ],
)
async def test_a_bare_call_may_be_spelled_in_other_ways(speaking, opening):
    choice = await speaking(LLAMA_3).choice(opening + json.dumps(PARIS[1]) + "}", tools=TOOLS)
    assert (calls_of(choice), choice["message"]["content"]) == ([PARIS], None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("llama3", 'I will not send\n{"name": "delete_files", "parameters": {"path": "/"}}'),
        ("llama3", '{"name": "get_weather", "score": 1}'),
        ("llama4", "[1] says so, and [delete_files(path='/')] would wipe it."),
        ("qwen3-coder", "The tag <function=delete_files> would wipe it."),
    ],
)
async def test_talking_about_a_call_makes_none(speaking, name, text):
    choice = await speaking(name).choice(text, tools=TOOLS)
    assert (calls_of(choice), choice["message"]["content"]) == ([], text)


async def test_a_bare_call_may_follow_prose_on_a_line_of_its_own(speaking):
    text = "Let me look.\n" + calling(QWEN3_CODER, PARIS).removeprefix("<tool_call>")
    choice = await speaking(QWEN3_CODER).choice(text, tools=TOOLS)
    assert (calls_of(choice), choice["message"]["content"]) == ([PARIS], "Let me look.")


@pytest.mark.parametrize("opener", ["<tool_call>\n", "<tool_call><arg_key>"])
async def test_an_opener_that_is_more_than_one_marker_is_not_banned(speaking, opener):
    dialect = replace(HERMES, opener=opener, before_name='{"name": "')
    reply = await speaking(dialect).reply(
        calling(dialect, PARIS), tools=TOOLS, max_tokens=2, on_truncation="close"
    )
    assert calls_of(reply["choices"][0])[0][0] == "get_weather"


async def test_a_token_may_span_a_number_s_call_and_the_next(speaking):
    server, count = speaking("mistral"), tool("count", {"n": {"type": "integer"}}, ["n"])
    wanted = [("count", {"n": 1}), ("count", {"n": 2})]
    reply = await server.buffered(
        messages=script(calling(DIALECTS["mistral"], *wanted)),
        tools=[count],
        logprobs=True,  # So that it waits for the automaton.
    )
    assert "}}," in [token["token"] for token in reply["choices"][0]["logprobs"]["content"]]
    assert calls_of(reply["choices"][0]) == wanted


async def test_json_that_names_no_tool_is_an_answer(speaking):
    text, person = '{"name": "get_wet"}', {"properties": {"name": {"type": "string"}}}
    for more in ({}, {"response_format": answer_format(person)}):
        choice = await speaking(LLAMA_3).choice(text, tools=TOOLS, **more)
        assert choice["message"]["content"] == text


async def test_indexed_ids_count_the_conversation_s_calls(speaking):
    past = {"id": "x", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
    text = KIMI_K2.write_calls([(name, json.dumps(value)) for name, value in (PARIS, WIPE)], 1)
    messages = [
        {"role": "assistant", "tool_calls": [past]},
        {"role": "tool", "tool_call_id": "x", "content": "Rain."},
        *script(text),
    ]
    (choice,) = (await speaking(KIMI_K2).buffered(messages=messages, tools=TOOLS))["choices"]
    assert calls_of(choice) == [PARIS, WIPE]
    assert [call["id"] for call in choice["message"]["tool_calls"]] == [
        "functions.get_weather:1",
        "functions.delete_files:2",
    ]
