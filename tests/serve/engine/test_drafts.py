"""Draft tokens save steps, and change nothing else."""

import asyncio
import json

import pytest

from serve.config import TruncationPolicy
from serve.decode.guidance import draft_sources
from serve.engine.lookup import PromptLookup
from serve.request import Message
from tests.support.chat import DELETE, WEATHER, calls_of, chosen_tokens, essence, named, tool, user
from tests.support.scripted_server import CONTEXT, SLOTS, call, script

TRIP = tool(
    "plan",
    {
        "title": {"type": "string"},
        "day": {"type": "string", "format": "date"},
        "stops": {"type": "array", "items": {"properties": {"at": {"type": "number"}}}},
        "size": {"enum": [1, 10, 1.5]},
        "note": {"type": ["string", "null"], "maxLength": 12},
    },
    ["title"],
)
TOOLS = [WEATHER, DELETE, TRIP]
RIO = call("get_weather", '{"city": "Rio de Janeiro", "unit": "fahrenheit"}')
SCRIPTS = [
    RIO,
    "One moment.\n" + RIO + "\n" + call("delete_files", '{"path": "/tmp/a.txt", "dry_run": true}'),
    call("get_weather", '{"unit": "celsius", "city": "$HOME"}'),
    call("plan", '{"title": "東京 🦦\\n", "day": "2031-05-06", "stops": [{"at": 12.5}, {}]}'),
    call("plan", '{"size": 10, "title": "", "note": null}'),
    # The model strays: a missing key, an overlong string, a bad date, prose after the call.
    call("get_weather", '{"city": "Oslo"}'),
    call("plan", '{"title": "a", "note": "much too long for this"}'),
    call("plan", '{"title": "a", "day": "2031-May-6"}'),
    RIO + "Done!",
]


@pytest.fixture(params=["scripted", "synchronous"])
def guessing(request, scripted, synchronous):
    return {"scripted": scripted, "synchronous": synchronous}[request.param]


@pytest.mark.parametrize("text", SCRIPTS)
@pytest.mark.parametrize(("policy", "allowance"), [("close", 0), ("finish", 6)])
async def test_the_reply_is_the_same_at_every_budget(
    scripted, synchronous, text, policy, allowance
):
    server = (scripted if policy == "close" else synchronous).variant(
        truncation=TruncationPolicy(default=policy, allowance=6)
    )
    for budget in (*range(1, 13), 16, 24, 40):
        body = {"messages": script(text), "tools": TOOLS, "max_tokens": budget, "temperature": 0}
        guessed = await server.buffered(**body)
        assert essence(guessed) == essence(await server.buffered(**body, guess=False))
        assert chosen_tokens(guessed) <= budget + allowance
    assert essence(guessed) == essence(await server.buffered(**body, jump=False))


async def test_keys_and_copied_values_take_few_steps(guessing):
    title = "Tea with Ada and Grace at the old harbour, then a long walk back along the sea wall"
    text = call("plan", json.dumps({"title": title, "day": "2031-05-06"}))
    body = {"messages": script(text), "tools": [TRIP], "tool_choice": named(TRIP)}
    reply, few = await guessing.counted(guessing.buffered(**body))
    _, many = await guessing.counted(guessing.buffered(**body, guess=False))
    details = reply["usage"]["completion_tokens_details"]
    assert calls_of(reply["choices"][0])[0][1]["title"] == title
    assert few["steps"] == details["sampled_tokens"] <= many["steps"] / 2
    assert details["guessed_tokens"] >= chosen_tokens(reply) - few["steps"]


@pytest.mark.parametrize(
    "setting",
    [
        {"logit_bias": {"5": 1}},  # The V1 runner applies these two at no draft position.
        {"min_p": 0.1},
        {"presence_penalty": 0.1},
        {"seed": 1, "temperature": 1},
        {"jump": False},
    ],
)
async def test_no_guess_under_a_setting_that_the_check_would_skip(guessing, setting):
    reply = await guessing.buffered(messages=script(RIO), tools=[WEATHER], **setting)
    assert calls_of(reply["choices"][0])[0][1]["city"] == "Rio de Janeiro"
    assert reply["usage"]["completion_tokens_details"]["guessed_tokens"] == 0


async def test_wrong_guesses_leave_nothing_in_the_shared_cache(guessing):
    """The scripted workers fail if a block holds any token but the request's own."""

    async def one(number):
        wanted = {"title": f"number {number % 3} " * (1 + number % 9), "size": 1}
        body = {"messages": script(call("plan", json.dumps(wanted))), "tools": [TRIP]}
        assert calls_of((await guessing.buffered(**body))["choices"][0]) == [("plan", wanted)]

    await asyncio.gather(*map(one, range(8 * SLOTS)))


async def test_a_guess_stops_at_the_end_of_the_context(guessing):
    body = {"tools": [WEATHER], "tool_choice": "required"}
    spare = (
        CONTEXT - (await guessing.buffered(messages=script(RIO), **body))["usage"]["total_tokens"]
    )
    for short in range(1, 22):
        messages = [{"role": "user", "content": " a" * (spare + short) + f"⟦{RIO}⟧"}]
        guessed = await guessing.buffered(messages=messages, **body)
        assert essence(guessed) == essence(
            await guessing.buffered(messages=messages, **body, guess=False)
        )


@pytest.mark.parametrize(
    ("begun", "rest"),
    [
        (b"New", b" York City"),
        (b"ada", b"@example.org"),
        (b"the", b" long way"),
        (b"or", b"g"),
        (b"kg", b""),
        (b"nothing like this is in the text", None),
    ],
)
def test_how_a_copied_string_goes_on(begun, rest):
    text = "Mail ada@example.org from New York City about 'the long way', for 1,250.75 euros."
    found = PromptLookup(draft_sources([Message("user", text)], quote=None)).rest_of_string(begun)
    assert (found and found.text) == rest


def test_the_numbers_of_the_last_message_are_guessed_in_turn():
    text = "Send 1,250.75 euros at 2e-3 in v2 to -14."
    lookup = PromptLookup(draft_sources([Message("user", text)], quote=None))
    assert lookup.unused_number(b'{"a": 1250.75, "b": ') == b"2e-3"
    assert lookup.unused_number(b'{"a": [1250.75, 2e-3, -14') is None
    assert lookup.rest_of_number(b"12", b'{"a": ').text == b"50.75"


async def test_a_guess_never_ends_inside_forced_text(guessing):
    """This model would spell the key its own way, if it were asked in the middle."""
    key = "_".join(f"part{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
    long = tool("long", {"at": {"type": "boolean"}, key: {"type": "boolean"}}, ["at", key])
    body = {
        "messages": script(call("long", '{"at": true, "other')),
        "tools": [long],
        "max_tokens": 9,
        "on_truncation": "close",
    }
    guessed, counts = await guessing.counted(guessing.buffered(**body, parallel_tool_calls=False))
    assert essence(guessed) == essence(
        await guessing.buffered(**body, parallel_tool_calls=False, guess=False)
    )
    assert counts["tokens_read"] < 2 * guessed["usage"]["total_tokens"]


FILE = "".join(f'def step_{n}(x):\n    return "{n * 7919}" + x[{n}:]\n\n' for n in range(14))
EDIT = tool("edit", {"path": {"type": "string"}, "old": {"type": "string"}}, ["path", "old"])


def hidden(text):
    """A script that is no source for drafts, since it is not in the conversation."""
    return tool("unused", {}, description=f"⟦0x{text.encode().hex()}⟧")


async def test_a_long_copy_takes_a_step_for_many_tokens(roomy):
    arguments = {"path": "steps.py", "old": FILE}
    tools = [EDIT, hidden(call("edit", json.dumps(arguments)))]
    reply, counts = await roomy.counted(roomy.buffered(messages=user(FILE), tools=tools))
    assert calls_of(reply["choices"][0]) == [("edit", arguments)]
    assert counts["steps"] < reply["usage"]["completion_tokens"] / 8


async def test_a_value_of_an_earlier_call_is_drafted_whole(roomy):
    arguments = {"path": "src/very/long/way/down/to/steps.py", "old": "x"}
    past = {"id": "a", "type": "function"}
    past["function"] = {"name": "edit", "arguments": json.dumps(arguments)}
    history = [
        *user("Edit it."),
        {"role": "assistant", "tool_calls": [past]},
        {"role": "tool", "tool_call_id": "a", "content": "It failed."},
    ]
    tools = [EDIT, hidden(call("edit", json.dumps(arguments)))]
    body = {"messages": history, "tools": tools, "tool_choice": named(EDIT)}
    reply, counts = await roomy.counted(roomy.buffered(**body))
    assert calls_of(reply["choices"][0]) == [("edit", arguments)]
    assert counts["steps"] == 2


async def test_a_lone_call_has_no_empty_step(scripted):
    reply, steps = await scripted.logged(scripted.buffered(messages=script(RIO), tools=TOOLS))
    assert all(requests for _, requests in steps)
    assert len(steps) == reply["usage"]["completion_tokens_details"]["sampled_tokens"]


@pytest.mark.parametrize("offered", [[], [WEATHER]])
async def test_beside_prose_a_call_spans_few_steps_and_the_prose_loses_none(roomy, offered):
    async def both():
        prose = {"messages": script("One more word. " * 30)} | {"tools": offered or None}
        talking = asyncio.create_task(roomy.buffered(**prose))
        while (await roomy.worker("counts"))["steps"] < begun + 2:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        return await roomy.buffered(messages=script(RIO), tools=TOOLS), await talking

    await roomy.worker("set_step_time", 0.005)
    begun = (await roomy.worker("counts")).get("steps", 0)
    (calling, talking), steps = await roomy.logged(both())
    await roomy.worker("set_step_time", 0)
    prose, call_ = dict.fromkeys(name for _, requests in steps for name in requests)
    with_call = [n for n, (_, requests) in enumerate(steps) if call_ in requests]
    assert with_call[-1] - with_call[0] + 1 <= calling["usage"]["completion_tokens"] / 2
    assert all(prose in requests for _, requests in steps[: talking["usage"]["completion_tokens"]])


async def test_a_long_new_string_stays_on_the_usual_schedule(roomy):
    arguments = {"path": "steps.py", "old": FILE}
    body = {
        "messages": user("Write."),
        "tools": [EDIT, hidden(call("edit", json.dumps(arguments)))],
    }
    reply, counts = await roomy.counted(roomy.buffered(**body))
    assert calls_of(reply["choices"][0]) == [("edit", arguments)]
    assert counts["steps_ahead"] > 0.9 * chosen_tokens(reply)


async def test_what_workers_are_sent_after_the_first_step_does_not_grow_with_the_prompt(roomy):
    async def sent(words):
        messages = [{"role": "system", "content": " word" * words}, *script(RIO)]
        reply, steps = await roomy.logged(roomy.buffered(messages=messages, tools=[WEATHER]))
        assert reply["usage"]["prompt_tokens"] > words
        later = reply["usage"]["completion_tokens_details"]["sampled_tokens"] - 1
        return max(size for size, _ in steps[-later:])

    assert await sent(30_000) <= await sent(3_000) + 32  # Larger numbers take more bytes.
