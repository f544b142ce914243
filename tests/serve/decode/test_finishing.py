"""The model finishes what the budget ended in, and what it cannot finish is withheld."""

import json
from dataclasses import replace

import pytest

from serve.config import TruncationPolicy
from serve.events import Arguments, CallOpened, Decided
from serve.model.families import DIALECTS, HERMES, LLAMA_3
from serve.request import Message, Records, Request, Tool
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    calls_of,
    chosen_tokens,
    named,
    repairs_of,
    tool,
)
from tests.support.scripted_server import CONTEXT, call, script
from tests.support.scripts import answering, calling, every_dialect

TOOLS = [WEATHER, DELETE]
RIO = ("get_weather", {"city": "Rio de Janeiro", "unit": "fahrenheit"})
WIPE = ("delete_files", {"path": "/var/cache/app/tmp-91", "dry_run": True})
RIO_CALL, WIPE_CALL = calling(HERMES, RIO), calling(HERMES, WIPE)
NOTE = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "urgent": {"type": "boolean"}},
    "required": ["text", "urgent"],
}
MEMO = {"text": "one two three", "urgent": True}


def allowing(server, allowance, **policy):
    return server.variant(truncation=TruncationPolicy(allowance=allowance, **policy))


def with_setting(offered, **setting):
    return {"type": "function", "function": offered["function"] | setting}


def pieces_of(chunks):
    deltas = (choice["delta"] for chunk in chunks for choice in chunk.get("choices", ()))
    return [p["function"]["arguments"] for delta in deltas for p in delta.get("tool_calls", ())]


@pytest.mark.parametrize("tool_choice", ["auto", "required", named(DELETE)])
async def test_every_budget_gives_the_call_of_an_ample_one(scripted, tool_choice):
    body = {"tools": TOOLS, "tool_choice": tool_choice}
    needed = chosen_tokens(await scripted.reply(WIPE_CALL, **body))
    for budget in range(1, needed + 1):
        reply = await scripted.reply(WIPE_CALL, **body, max_tokens=budget)
        (choice,) = reply["choices"]
        assert (calls_of(choice), choice["finish_reason"]) == ([WIPE], "tool_calls")
        assert chosen_tokens(reply) == needed
        closure = {"reason": "max_tokens", "repairs": [], "overrun_tokens": needed - budget}
        assert choice.get("closure") == (closure if budget < needed else None)


@every_dialect
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_one_token_is_enough_in_every_dialect(speaking, dialect, tool_choice):
    server, body = speaking(dialect), {"tools": TOOLS, "tool_choice": tool_choice, "max_tokens": 1}
    unforced = dialect.before_calls * (tool_choice == "auto")  # It would take the one token.
    choice = await server.choice(calling(dialect, WIPE).removeprefix(unforced), **body)
    assert (calls_of(choice), choice["finish_reason"]) == ([WIPE], "tool_calls")
    assert not choice["message"]["content"]
    if dialect.parallel:
        choice = await server.choice(calling(dialect, WIPE, RIO).removeprefix(unforced), **body)
        assert (calls_of(choice), choice["finish_reason"]) == ([WIPE], "length")
        assert choice["closure"].keys() == {"reason", "repairs", "overrun_tokens"}
        assert choice["closure"]["repairs"] == []


async def test_a_second_call_is_finished_only_if_the_budget_reached_into_it(scripted):
    text = calling(HERMES, RIO, WIPE)
    first = chosen_tokens(await scripted.reply(RIO_CALL, tools=TOOLS, parallel_tool_calls=False))
    for budget in range(first - 1, first + 5):
        choice = await scripted.choice(text, tools=TOOLS, max_tokens=budget)
        # A line break and an opener come ahead of the first choice within the call.
        expected = ([RIO], "length") if budget <= first + 2 else ([RIO, WIPE], "tool_calls")
        assert (calls_of(choice), choice["finish_reason"]) == expected
        assert "withheld" not in choice["closure"]


async def test_a_second_call_is_finished_from_the_middle_of_its_name(scripted):
    tools = [tool(name, {}) for name in ("list_all_files", "list_all_users", "ring")]
    wanted = [("ring", {}), ("list_all_users", {})]
    needed = chosen_tokens(await scripted.reply(calling(HERMES, *wanted), tools=tools))
    choice = await scripted.choice(calling(HERMES, *wanted), tools=tools, max_tokens=needed - 2)
    assert (calls_of(choice), choice["finish_reason"]) == (wanted, "tool_calls")


async def test_prose_gets_no_allowance(scripted):
    reply = await scripted.reply("Let me look.\n" + RIO_CALL, tools=TOOLS, max_tokens=2)
    (choice,) = reply["choices"]
    assert (choice["message"]["content"], chosen_tokens(reply)) == ("Let me", 2)
    assert (calls_of(choice), choice["closure"]) == ([], {"reason": "max_tokens", "repairs": []})


async def test_a_cut_inside_an_opener_is_a_call_if_the_model_completes_it(scripted):
    server = scripted.variant(dialect=replace(HERMES, opener="[[call]]", closer="[[end]]"))
    text = "See " + calling(server.prompter.dialect, RIO)
    choice = await server.choice(text, tools=TOOLS, max_tokens=2)
    assert (choice["message"]["content"], calls_of(choice)) == ("See", [RIO])
    reply = await server.reply("See [[call me]] now.", tools=TOOLS, max_tokens=2)
    (choice,) = reply["choices"]
    assert (calls_of(choice), choice["finish_reason"], chosen_tokens(reply)) == ([], "length", 2)
    assert choice["message"]["content"].strip() == "See"
    hard = await server.reply(text, tools=TOOLS, max_tokens=2, on_truncation="close")
    assert (calls_of(hard["choices"][0]), chosen_tokens(hard)) == ([], 2)


async def test_a_call_that_lacks_its_opener_is_finished_too(speaking):
    text = calling(LLAMA_3, RIO).removeprefix(LLAMA_3.opener)
    assert calls_of(await speaking(LLAMA_3).choice(text, tools=TOOLS, max_tokens=1)) == [RIO]


async def test_a_call_is_whole_or_withheld_at_every_allowance(scripted):
    body = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
    needed = chosen_tokens(await scripted.reply(WIPE_CALL, **body))
    for allowance in range(needed - 1):
        reply = await allowing(scripted, allowance).reply(WIPE_CALL, **body, max_tokens=1)
        (choice,) = reply["choices"]
        assert (calls_of(choice), choice["finish_reason"]) == ([], "length")
        assert chosen_tokens(reply) == 1 + allowance
        closed = await scripted.choice(
            WIPE_CALL, **body, max_tokens=1 + allowance, on_truncation="close"
        )
        assert choice["closure"] == {
            "reason": "max_tokens",
            "repairs": [
                repair | {"call": None, "tool": "delete_files"}
                for repair in closed["closure"]["repairs"]
            ],
            "overrun_tokens": allowance,
            "withheld": [closed["message"]["tool_calls"][0]["function"]],
        }
    enough = await allowing(scripted, needed - 1).choice(WIPE_CALL, **body, max_tokens=1)
    assert (calls_of(enough), enough["finish_reason"]) == ([WIPE], "tool_calls")


async def test_a_call_whose_name_the_closer_chose_is_withheld(scripted):
    tools = [WEATHER, tool("wipe", {})]
    choice = await allowing(scripted, 0).choice(call("wipe", "{}"), tools=tools, max_tokens=1)
    assert (calls_of(choice), repairs_of(choice)) == ([], [(None, "chosen")])
    assert choice["closure"]["withheld"] == [{"name": "wipe", "arguments": "{}"}]


async def test_a_withheld_call_leaves_the_ones_before_it(scripted):
    text = calling(HERMES, RIO, WIPE)
    budget = chosen_tokens(await scripted.reply(text, tools=TOOLS)) - 6
    choice = await allowing(scripted, 2).choice(text, tools=TOOLS, max_tokens=budget)
    assert calls_of(choice) == [RIO]
    assert [each["name"] for each in choice["closure"]["withheld"]] == ["delete_files"]


@pytest.mark.parametrize("budget", [1, None])
async def test_the_end_of_the_context_withholds_a_call(scripted, budget):
    body = {"tools": TOOLS, "tool_choice": "required", "max_tokens": budget}
    usage = (await scripted.reply(WIPE_CALL, **body))["usage"]
    padding = " a" * (CONTEXT - usage["prompt_tokens"] - 20)
    messages = [{"role": "user", "content": f"⟦{WIPE_CALL}⟧{padding}"}]
    (choice,) = (await scripted.buffered(messages=messages, **body))["choices"]
    assert (calls_of(choice), choice["closure"]["reason"]) == ([], "context")
    assert choice["closure"]["withheld"][0]["name"] == "delete_files"


async def test_always_close_delivers_a_closed_call_unless_never_close_names_it(scripted):
    server = allowing(scripted, 3, always_close=("*",), never_close=("delete_*",))
    body = {"tools": TOOLS, "tool_choice": "required", "max_tokens": 1}
    closed = await server.choice(RIO_CALL, **body)
    assert [(name, given["city"]) for name, given in calls_of(closed)] == [(RIO[0], "Rio de")]
    assert closed["closure"]["repairs"][0] == {"call": 0, "pointer": "/city", "kind": "cut"}
    assert (closed["finish_reason"], closed["closure"]["overrun_tokens"]) == ("length", 3)
    assert "withheld" not in closed["closure"]
    guarded = await server.choice(WIPE_CALL, **body)
    assert (calls_of(guarded), len(guarded["closure"]["withheld"])) == ([], 1)
    assert calls_of(await server.choice(WIPE_CALL, **body | {"max_tokens": 13})) == [WIPE]


@pytest.mark.parametrize("policy", ["close", "drop"])
async def test_the_budget_stays_hard_for_a_tool_that_asks_for_that(scripted, policy):
    body = {"tools": [with_setting(WEATHER, on_truncation=policy), DELETE], "max_tokens": 1}
    hard = await scripted.reply(RIO_CALL, **body)
    alone = await scripted.reply(RIO_CALL, **body, on_truncation=policy)
    assert (hard["choices"][0]["closure"], hard["usage"]["completion_tokens_details"]) == (
        alone["choices"][0]["closure"],
        alone["usage"]["completion_tokens_details"],
    )
    assert chosen_tokens(hard) == 1
    assert calls_of(await scripted.choice(WIPE_CALL, **body)) == [WIPE]


async def test_a_call_that_may_be_withheld_is_streamed_once_whole(scripted):
    chunks = await scripted.chunks(messages=script(WIPE_CALL), tools=TOOLS)
    assert pieces_of(chunks) == [json.dumps(WIPE[1])]


@pytest.mark.parametrize("how", ["eager", "always_close"])
async def test_other_calls_are_streamed_as_they_come(scripted, how):
    server = allowing(scripted, 256, always_close=("*",) * (how == "always_close"))
    offered = Tool(**DELETE["function"], eager=how == "eager")
    request = Request((Message("user", f"⟦{WIPE_CALL}⟧"),), (offered,), max_tokens=2)
    pieces = [e.text for e in await server.complete(request) if isinstance(e, Arguments)]
    assert (len(pieces) > 4, json.loads("".join(pieces))) == (True, WIPE[1])


async def test_an_eager_call_that_is_withheld_ends_its_stream_in_an_error(scripted):
    server, tools = allowing(scripted, 3), [with_setting(DELETE, eager_input_streaming=True)]
    body = {"messages": script(WIPE_CALL), "tools": tools, "max_tokens": 2}
    *chunks, last = await server.chunks(**body)
    assert last["error"]["code"] == "truncated"
    assert json.dumps(WIPE[1]).startswith(sent := "".join(pieces_of(chunks)))
    assert "/var" in sent
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)
    (buffered,) = (await server.buffered(**body))["choices"]
    assert (calls_of(buffered), len(buffered["closure"]["withheld"])) == ([], 1)


async def test_records_do_not_wait_for_a_held_call(scripted):
    long = call("get_weather", json.dumps({"unit": "celsius", "city": "word " * 60}))
    tools = tuple(Tool(**offered["function"]) for offered in TOOLS)
    request = Request((Message("user", f"⟦{long}⟧"),), tools, records=Records())
    await scripted.worker("set_step_time", 0.01)
    try:
        batches = [batch async for batch in scripted.stream(request)]
    finally:
        await scripted.worker("set_step_time", 0)
    at = {
        getattr(event, "kind", "opened"): n
        for n, batch in enumerate(batches)
        for event in batch
        if isinstance(event, Decided | CallOpened)
    }
    assert at["call"] <= at["tool"] <= at["enum"] < at["opened"]


async def test_a_withheld_call_has_records_only_of_what_the_model_decided(scripted):
    size = tool("size", {"n": {"enum": [1, 1.5]}}, ["n"])
    choice = await allowing(scripted, 0).choice(
        call("size", '{"n": 1.5}'), tools=[size], max_tokens=1, choice_logprobs=True
    )
    assert choice["closure"]["withheld"]
    assert [(r["kind"], r["chosen"]) for r in choice["choice_logprobs"]] == [("call", "call")]


@pytest.mark.parametrize(("schema", "value"), [(NOTE, MEMO), ({"type": "number"}, 12345.5)])
async def test_a_formatted_answer_is_finished(scripted, schema, value):
    body = {"response_format": answer_format(schema)}
    needed = chosen_tokens(await scripted.reply(json.dumps(value), **body))
    for budget in range(1, needed):
        choice = await scripted.choice(json.dumps(value), **body, max_tokens=budget)
        assert (json.loads(choice["message"]["content"]), choice["finish_reason"]) == (
            value,
            "stop",
        )
        assert choice["closure"]["overrun_tokens"] == needed - budget


async def test_an_unfinished_answer_ends_where_the_model_stopped(scripted):
    body, text = {"response_format": answer_format(NOTE), "max_tokens": 1}, json.dumps(MEMO)
    contents = []
    for allowance in range(chosen_tokens(await scripted.reply(text, **body)) - 1):
        choice = await allowing(scripted, allowance).choice(text, **body)
        contents.append(choice["message"]["content"])
        (withheld,) = choice["closure"]["withheld"]
        assert (withheld["name"], choice["finish_reason"]) == (None, "length")
        assert json.loads(withheld["arguments"]).keys() == MEMO.keys()
        assert {repair["call"] for repair in choice["closure"]["repairs"]} == {None}
    assert all(text.startswith(content) for content in contents)
    assert contents[-1] == '{"text": "one two three", "urgent": '


@pytest.mark.parametrize(
    ("name", "lead"), [("hermes", "\n\n"), ("kimi-k2", "Let me check."), ("harmony", "")]
)
async def test_with_tools_and_a_format_a_small_budget_does_not_decide(speaking, name, lead):
    server, dialect = speaking(name), DIALECTS[name]
    body = {"tools": TOOLS, "response_format": answer_format(NOTE), "max_tokens": 1}
    assert calls_of(await server.choice(lead + calling(dialect, RIO), **body)) == [RIO]
    answer = await server.choice(answering(dialect, MEMO), **body)
    assert (json.loads(answer["message"]["content"]), answer["finish_reason"]) == (MEMO, "stop")
