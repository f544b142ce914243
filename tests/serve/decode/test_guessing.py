"""Guessed tokens save steps, and change nothing else."""

import asyncio
import json

import pytest

from serve.config import TruncationPolicy
from serve.decode.quoting import Conversation
from serve.request import Message
from tests.support.chat import DELETE, WEATHER, calls_of, chosen_tokens, essence, named, tool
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


@pytest.mark.parametrize("text", SCRIPTS)
@pytest.mark.parametrize(("policy", "allowance"), [("close", 0), ("finish", 6)])
async def test_the_reply_is_the_same_at_every_budget(guessing, text, policy, allowance):
    server = guessing.variant(truncation=TruncationPolicy(default=policy, allowance=6))
    for budget in (*range(1, 13), 16, 24, 40):
        body = {"messages": script(text), "tools": TOOLS, "max_tokens": budget, "temperature": 0}
        guessed = await server.buffered(**body)
        assert essence(guessed) == essence(await server.buffered(**body, guess=False))
        assert chosen_tokens(guessed) <= budget + allowance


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
        {"logit_bias": {"5": 1}},
        {"min_p": 0.1},
        {"presence_penalty": 0.1},
        {"repetition_penalty": 1.1},
        {"logprobs": True},
        {"seed": 1, "temperature": 1},
        {"jump": False},
    ],
)
async def test_no_guess_under_a_setting_that_the_check_would_skip(guessing, setting):
    reply = await guessing.buffered(messages=script(RIO), tools=[WEATHER], **setting)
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
    ("value", "rest"),
    [
        (b'"New', b' York City"'),
        (b'"ada', b'@example.org"'),
        (b'"the', b' long way"'),
        (b"12", b"50.75"),
        (b'"kg', b'"'),
        (b'"nothing like this is in the text', None),
    ],
)
def test_how_a_copied_value_goes_on(value, rest):
    text = "Mail ada@example.org from New York City about 'the long way', for 1250.75 euros."
    assert Conversation([Message("user", text)]).rest_of(value) == rest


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
