"""Requests that are cheap to send and expensive to serve. Work is counted, never timed."""

import json
from random import Random

import pytest

from closer.cursor import closing as closer_closing
from loadtest.awkward.kinds import make
from serve import schemas
from serve.config import Limits, TruncationPolicy
from serve.decode.scoring import records
from tests.support.chat import calls_of, tool, user
from tests.support.scripted_server import call, script

BITS = {"type": "array", "items": {"enum": [0, 1]}}


def calling(value, **fields):
    tools = [tool("f", {"a": value}, ["a"])]
    return {"tools": tools, "tool_choice": "required", "max_tokens": 1, **fields}


def refusal(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]


@pytest.fixture
def compiled(monkeypatch):
    """The schemas whose compile has begun."""
    begun, shape_of = [], schemas.shape_of
    monkeypatch.setattr(schemas, "shape_of", lambda *each: begun.append(each) or shape_of(*each))
    return begun


async def test_the_repairs_of_a_closing_are_listed_once_however_many_values_are_chosen(
    closing, monkeypatch
):
    replayed, replay = [], closer_closing._repairs
    monkeypatch.setattr(closer_closing, "_repairs", lambda *e: replayed.append(e) or replay(*e))
    reply = await closing.buffered(messages=user("Hi"), **calling(BITS | {"minItems": 200}))
    (choice,) = reply["choices"]
    assert len(calls_of(choice)[0][1]["a"]) == 200
    assert sum(repair["kind"] == "chosen" for repair in choice["closure"]["repairs"]) > 1
    assert len(replayed) == 1


async def test_work_is_counted_over_all_choices(closing):
    server = closing.variant(limits=Limits(steps=600_000))
    body = calling({"type": "string", "minLength": 20_000}, messages=user("Hi"))
    assert (await server.post(**body)).status_code == 200
    error = refusal(await server.post(**body, n=4))
    assert error["code"] == "too_much_work"
    assert "reply would take more work than the limit of 600,000 steps" in error["message"]


@pytest.mark.parametrize(("items", "overrun"), [(100, 10), (140, 0)])
async def test_the_allowance_is_not_spent_on_a_call_that_cannot_end_within_it(
    scripted, items, overrun
):
    server = scripted.variant(truncation=TruncationPolicy(allowance=10))
    text = call("f", json.dumps({"a": [0] * items}))
    choice = await server.choice(text, **calling(BITS | {"minItems": items}))
    assert (calls_of(choice), len(choice["closure"]["withheld"])) == ([], 1)
    assert choice["closure"].get("overrun_tokens", 0) == overrun


async def test_choices_with_long_closings_begin_only_while_the_limit_holds(closing):
    body = make("long-closing", Random(0)).body
    response, work = await closing.counted(closing.post(**body))
    assert refusal(response)["code"] == "too_much_work"
    assert 0 < work["admissions"] < body["n"]


async def test_a_long_reply_is_not_refused_for_its_length(scripted):
    server, items = scripted.variant(limits=Limits(steps=1000)), [0, 1] * 40
    body = calling(BITS, max_tokens=None)
    choice = await server.choice(call("f", json.dumps({"a": items})), **body)
    assert calls_of(choice) == [("f", {"a": items})]


@pytest.mark.parametrize("kind", ["slow-compiles", "custom-grammars"])
async def test_work_is_counted_over_all_tools(scripted, kind):
    server, body = scripted.variant(limits=Limits(steps=50_000)), make(kind, Random(0), 0.6).body
    body["tools"] = body["tools"][:6]
    for _ in range(3):  # The caches change no verdict.
        assert "schemas would take more work" in refusal(await server.post(**body))["message"]
    assert (await server.post(**body | {"tools": body["tools"][:1]})).status_code == 200


async def test_a_prompt_that_is_too_long_is_refused_before_any_compile(scripted, compiled):
    body = calling({"const": "never compiled"})
    error = refusal(await scripted.post(messages=user("word " * 2000), **body))
    assert (error["code"], compiled) == ("context_length_exceeded", [])
    await scripted.buffered(messages=user("word"), **body)
    assert compiled


@pytest.mark.parametrize(
    "messages",
    [[{"role": "user", "content": ""}] * 20_001, [{"role": "user", "content": [{}] * 20_001}]],
    ids=["messages", "parts"],
)
async def test_too_many_messages_are_refused_unread(scripted, messages):
    error = refusal(await scripted.post(messages=messages))
    assert (error["code"], error["param"]) == ("too_many_messages", "messages")


async def test_records_list_a_bounded_number_of_options(closing, monkeypatch):
    monkeypatch.setattr(records, "MAX_LISTED", 100)
    body = {"messages": user("Hi"), "choice_logprobs": {"kinds": ["enum"]}}
    reply = await closing.buffered(**calling(BITS | {"minItems": 40, "maxItems": 40}, **body))
    assert len(reply["choices"][0]["choice_logprobs"]) == 40
    error = refusal(await closing.post(**calling(BITS | {"minItems": 60}, **body)))
    assert (error["code"], error["param"]) == ("too_much_work", "choice_logprobs")


async def test_a_grammar_that_grows_dearer_with_each_token_is_ended(scripted):
    grammar = {"grammar": 'root ::= x "."\nx ::= x x | [a-z ]'}
    body = {"messages": script("a" + " international" * 200), "structured_outputs": grammar}
    error = refusal(await scripted.post(**body))
    assert (error["code"], error["param"]) == ("too_much_work", "structured_outputs")


async def test_a_call_on_which_the_validator_gives_up_is_delivered(closing):
    reply = await closing.buffered(**make("backtracking", Random(0), 0.5).body)
    assert calls_of(reply["choices"][0])[0][1]["a"].isalpha()


async def test_a_value_that_only_the_validator_takes_is_no_500_at_a_later_retry(scripted):
    """The cursor takes no punycode, so a reply that had it could not be gone through again."""
    value = {"type": "string", "format": "hostname"}
    tools = [tool("f", {"a": value}, ["a"]), tool("g", {"n": {"maximum": 5}}, ["n"])]
    first, second = call("f", '{"a": "xn--bcher-kva.ch"}'), call("g", '{"n": 70}')
    response = await scripted.post(messages=script(f"{first}\n{second}"), tools=tools)
    assert response.status_code == 200, response.text
    (choice,) = response.json()["choices"]
    assert choice["overrides"][0]["wanted"] == "xn--bcher-kva.ch"


async def test_a_mended_number_is_spelled_as_the_cursor_would_take_it_in_a_retry(scripted):
    tools = [tool("f", {"a": {"type": "number", "maximum": 0.5}}, ["a"])]
    choice = await scripted.choice(call("f", '{"a": 1e-5}'), tools=tools)
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == '{"a": 0.00001}'


async def test_a_long_reply_reads_the_same_when_it_is_rendered_in_pieces(closing):
    body = calling({"type": "string", "minLength": 20_000}, logprobs=True, top_logprobs=2)
    (choice,) = (await closing.reply("", **body))["choices"]
    written = "".join(entry["token"] for entry in choice["logprobs"]["content"])
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] in written
    assert len(choice["logprobs"]["content"]) > 2000
