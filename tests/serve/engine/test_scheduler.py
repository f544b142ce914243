"""The scheduler under vLLM's real engine core, scheduling asynchronously as on GPUs."""

import asyncio
import json
from contextlib import aclosing

import pytest

from grammar_service.client import GrammarClient
from grammar_service.entry import Entry
from serve.events import Arguments
from serve.wire.chat.request import ChatRequest
from tests.support.chat import CLOSE, WEATHER, calls_of, essence, named, tool, user
from tests.support.scripted_server import SLOTS, call, script

NOTE = tool("note", {"text": {"type": "string"}, "size": {"type": "integer"}}, ["text", "size"])
SHORT = tool("note", {"text": {"type": "string", "maxLength": 300}, "size": {}}, ["text", "size"])


def note(text, size=12):
    return call("note", json.dumps({"text": text, "size": size}))


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_a_reply_is_one_request(scripted, tool_choice):
    text = (
        note("a few plain words") + "\n" + call("get_weather", '{"unit": "celsius", "city": "A"}')
    )
    body = {"messages": script(text), "tools": [NOTE, WEATHER], "tool_choice": tool_choice}
    for automata in ("late", "loading", "loaded"):
        reply, counts = await scripted.counted(scripted.buffered(**body, cache_salt=automata))
        assert calls_of(reply["choices"][0])[0] == (
            "note",
            {"text": "a few plain words", "size": 12},
        )
        assert counts["admissions"] == 1


@pytest.mark.parametrize("budget", [1, 2, 3, 5, 8, None])
@pytest.mark.parametrize("policy", ["close", "finish"])
async def test_decoding_forced_text_gives_the_same_reply_as_jumping_it(scripted, budget, policy):
    text = call("get_weather", '{"city": "Rio de Janeiro", "unit": "celsius"}') + "\n" + note("hi")
    body = {"tools": [WEATHER, NOTE], "max_tokens": budget, "on_truncation": policy}
    jumped, few = await scripted.counted(scripted.reply(text, **body))
    pinned, many = await scripted.counted(scripted.variant(jumps=False).reply(text, **body))
    assert essence(await scripted.reply(text, **body, jump=False)) == essence(jumped)
    assert essence(pinned) == essence(jumped)
    assert many["steps"] > few["steps"] or budget == 1, "the first token opens the call"


async def test_more_requests_than_slots_do_not_mix(scripted):
    async def one(number):
        text = f"number {number} " * (1 + number % 5)
        choice = await scripted.choice(note(text, number), tools=[NOTE])
        assert calls_of(choice) == [("note", {"text": text, "size": number})]

    await asyncio.gather(*map(one, range(6 * SLOTS)))


async def test_a_long_forced_run_is_read_in_one_step(scripted):
    """Each prompt fits the cache, and so do all together; their forced text does not."""
    bulk = {"type": "array", "items": {"const": 7}, "minItems": 150, "maxItems": 150}
    wide = tool("wide", {"a": {"type": "boolean"}, "b": bulk, "c": {"type": "boolean"}}, "abc")
    messages = script('<tool_call>\n{"name": "wide", "arguments": {"a": true, "b')
    await scripted.worker("set_step_time", 0.01)
    requests = (
        scripted.buffered(messages=messages, tools=[wide], tool_choice=named(wide), cache_salt=salt)
        for salt in "1234"
    )
    replies, counts = await scripted.counted(asyncio.gather(*requests))
    await scripted.worker("set_step_time", 0)
    assert counts["steps"] < 10 * len(replies)
    assert all(calls_of(reply["choices"][0])[0][1]["b"] == [7] * 150 for reply in replies)


async def test_a_request_preempted_with_a_step_in_flight_goes_on(scripted):
    """Each is held for a draft at every step, and together the replies outgrow the cache."""
    flags = tool("flags", {"all": {"type": "array", "items": {"type": "integer"}}}, ["all"])
    wanted = {"all": [7] * 100}
    body = {"messages": script(call("flags", json.dumps(wanted))), "tools": [flags]}
    requests = (scripted.buffered(**body, cache_salt=salt) for salt in "1234")
    replies, counts = await scripted.counted(asyncio.gather(*requests))
    assert counts["preemptions"] > 0
    assert all(calls_of(reply["choices"][0]) == [("flags", wanted)] for reply in replies)


@pytest.mark.parametrize("policy", ["fcfs", "priority"])
async def test_a_request_that_takes_tokens_back_does_not_queue_again(scripted, synchronous, policy):
    server = scripted if policy == "fcfs" else synchronous
    finished = []

    async def run(name, **body):
        await server.buffered(**body)
        finished.append(name)

    overlong = {"messages": script(note("many words " * 40)), "tools": [SHORT], "max_tokens": 70}
    overlong |= CLOSE
    _, counts = await server.counted(server.buffered(**overlong))
    assert counts["admissions"] > 1, "this request was meant to need a restart"
    await server.worker("set_step_time", 0.002)
    first = asyncio.create_task(run("restarted", **overlong))
    while not (await server.worker("counts"))["slots"]:
        assert not first.done()
    others = [run("other", messages=user("go"), max_tokens=150) for _ in range(2 * SLOTS)]
    await asyncio.gather(first, *others)
    await server.worker("set_step_time", 0)
    assert finished[0] == "restarted"


async def test_a_lower_priority_goes_first(synchronous):
    finished = []

    async def run(priority):
        await synchronous.buffered(
            messages=user("go"), max_tokens=20, ignore_eos=True, priority=priority
        )
        finished.append(priority)

    await synchronous.worker("set_step_time", 0.01)
    await asyncio.gather(*map(run, [5] * 3 * SLOTS + [-1]))
    await synchronous.worker("set_step_time", 0)
    assert finished.index(-1) < 2 * SLOTS


@pytest.mark.parametrize("batches_read", [1, 2, 4])
async def test_a_reader_that_leaves_frees_the_slot(scripted, batches_read):
    await scripted.worker("set_step_time", 0.02)
    body = {"messages": script(note("word " * 200)), "tools": [NOTE], "tool_choice": "required"}
    request = ChatRequest.model_validate(body | CLOSE | {"n": 2}).to_request()

    async def read():
        seen = 0
        async with aclosing(scripted.stream(request)) as batches:
            async for batch in batches:
                seen += any(isinstance(event, Arguments) for event in batch)
                if seen == batches_read:
                    break
        await scripted.wait_until_idle()

    _, counts = await scripted.counted(read())
    await scripted.worker("set_step_time", 0)
    assert counts["steps"] < 100


async def test_an_automaton_that_will_not_load_does_not_hurt_the_engine(scripted):
    async def damaged(ebnf, fingerprint, vocabulary):
        return Entry("damaged", b"not an automaton")

    server = scripted.variant(
        grammars=GrammarClient(damaged, scripted.engine.vocabulary, scripted.counts)
    )
    choice = await server.choice(note("fine"), tools=[NOTE])
    assert calls_of(choice) == [("note", {"text": "fine", "size": 12})]


async def test_a_replacement_in_a_later_call_finds_its_place(scripted):
    """A request for logprobs is replaced where each document opens."""
    text = f"{note('first')}\n{note('second')}"
    body = {"messages": script(text), "tools": [NOTE], "logprobs": True}
    await scripted.worker("set_step_time", 0.03)  # Or it takes more steps while an abort travels.
    reply, counts = await scripted.counted(scripted.buffered(**body))
    await scripted.worker("set_step_time", 0)
    assert [each["text"] for _, each in calls_of(reply["choices"][0])] == ["first", "second"]
    assert counts["steps"] < reply["usage"]["completion_tokens"] / 2


async def test_a_rejection_deep_in_a_long_call_still_gives_the_call(roomy):
    long = tool("note", {"text": {"type": "string", "maxLength": 9000}}, ["text"])
    wanted = "a few more words, " * 510
    body = {"messages": script(call("note", json.dumps({"text": wanted}))), "tools": [long]}
    reply = await roomy.buffered(**body, parallel_tool_calls=False, on_override="force")
    assert calls_of(reply["choices"][0]) == [("note", {"text": wanted[:9000]})]
