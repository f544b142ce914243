"""How each API renders events, and above all a reply that fails."""

import json
from decimal import Decimal

import anthropic
import openai
import pytest

from serve import deadlines
from serve.errors import ApiError
from serve.events import (
    Arguments,
    CallOpened,
    Closure,
    Decided,
    Failed,
    Reasoning,
    Repair,
    Started,
    Text,
)
from tests.support.apis import CHAT, MESSAGES, RESPONSES, ask, every_api
from tests.support.chat import WEATHER, user
from tests.support.listening import listening
from tests.support.replay import HANG, Replay, finished, understood

HI = {"messages": user("Hi")}
THINKING = (Started(7), Reasoning(0, "Let me "), Reasoning(0, "see."))
WHOLE_CALL = (CallOpened(0, 0, "look"), Arguments(0, 0, '{"at": '), Arguments(0, 0, "1}"))
HALF_A_CALL = (Started(7), CallOpened(0, 0, "wipe"), Arguments(0, 0, '{"path": "/da'))
LOST = ApiError("the replica was lost", code="replica_lost", status=503)


@every_api
@pytest.mark.parametrize("batched", [False, True])
async def test_thinking_is_apart_from_text_and_calls(api, batched):
    own_id = (CallOpened(0, 1, "go", "functions.go:1"), Arguments(0, 1, "{}"))
    events = [*THINKING, Text(0, "So."), *WHOLE_CALL, *own_id, finished("tool_calls")]
    outcome = await ask((Replay(events) if batched else Replay(*events)).http, api, **HI)
    assert (outcome.reasoning, outcome.text) == ("Let me see.", "So.")
    assert outcome.calls == [("look", {"at": 1}), ("go", {})]
    assert outcome.call_ids[1] == "functions.go:1"
    assert (outcome.prompt_tokens, outcome.chosen_tokens, outcome.cut) == (7, 5, False)


async def test_chat_gives_thinking_under_both_names():
    message = (await ask(Replay(*THINKING, finished()).http, CHAT, **HI)).raw["choices"][0]
    assert message["message"]["reasoning_content"] == message["message"]["reasoning"]


async def test_thinking_that_is_not_shown_still_comes_back():
    http = Replay(*THINKING, Text(0, "So."), finished()).http
    outcome = await ask(http, MESSAGES, **HI, thinking={"type": "adaptive", "display": "omitted"})
    assert (outcome.reasoning, outcome.text) == ("", "So.")
    ours, text = outcome.raw["content"]
    foreign = [ours | {"signature": signature} for signature in ("SGk=", "callseal-1:é")]
    turns = [*user("Hi"), {"role": "assistant", "content": [*foreign, ours, text]}, *user("And?")]
    request = await understood(MESSAGES, **MESSAGES.body(messages=turns))
    assert request.messages[1].reasoning == "Let me see."


@pytest.mark.parametrize(
    ("end", "stop_reason"),
    [
        (finished("stop"), "end_turn"),
        (finished("tool_calls"), "tool_use"),
        (finished("length", Closure("max_tokens")), "max_tokens"),
        (finished("length", Closure("deadline")), "max_tokens"),
        (finished("length", Closure("context")), "model_context_window_exceeded"),
    ],
)
async def test_why_a_reply_ended(end, stop_reason):
    http = Replay(*THINKING, end).http
    assert (await ask(http, MESSAGES, **HI)).raw["stop_reason"] == stop_reason
    assert (await ask(http, RESPONSES, **HI)).cut == (end.reason == "length")


@pytest.mark.parametrize(
    ("repair", "status"),
    [(Repair(0, "/at", "cut"), "incomplete"), (Repair(None, None, "dropped", "x"), "completed")],
)
async def test_only_a_repaired_call_is_an_incomplete_item(repair, status):
    http = Replay(*THINKING, *WHOLE_CALL, finished("length", Closure("max_tokens", (repair,)))).http
    output = (await ask(http, RESPONSES, **HI)).raw["output"]
    assert [item["status"] for item in output] == ["completed", status]


@pytest.mark.parametrize(
    ("api", "carrier"), [(RESPONSES, "response.in_progress"), (MESSAGES, "ping")]
)
async def test_a_record_does_not_wait_for_a_call_that_is_held_back(api, carrier):
    record = Decided(0, 0, None, "tool", "look")
    http = Replay(Started(7), record, [*WHOLE_CALL, finished("tool_calls")]).http
    body = api.body(**HI, tools=[WEATHER], choice_logprobs=True, stream=True)
    events = api.streamed((await http.post(api.path, json=body)).text).raw
    assert [event["type"] for event in events if "choice_logprobs" in event] == [carrier]


async def test_a_message_keeps_every_digit_of_a_number():
    number = "0.99999999999999999999"
    events = (CallOpened(0, 0, "set"), Arguments(0, 0, f'{{"below_one": {number}}}'))
    http = Replay(Started(7), *events, finished("tool_calls")).http
    reply = await http.post(MESSAGES.path, json=MESSAGES.body(**HI))
    (block,) = json.loads(reply.text, parse_float=Decimal)["content"]
    assert block["input"] == {"below_one": Decimal(number)}


async def test_a_call_into_a_namespace_names_it():
    events = (CallOpened(0, 0, "mcp__files.read"), Arguments(0, 0, "{}"))
    replay = Replay(Started(7), *events, finished("tool_calls"))
    group = {"type": "namespace", "name": "mcp__files", "description": "Files."}
    tools = [group | {"tools": [{"type": "function", "name": "read"}]}]
    reply = await replay.http.post(RESPONSES.path, json={"input": "Hi", "tools": tools})
    (item,) = RESPONSES.buffered(reply.json()).raw["output"]
    assert (item["namespace"], item["name"]) == ("mcp__files", "read")
    assert [tool.name for tool in replay.requests[0].tools] == ["mcp__files.read"]


@every_api
async def test_a_resumed_reply_begins_once(api):
    replay = Replay(Started(7), Text(0, "a"), [Started(7), Text(0, "b")], finished())
    assert (await ask(replay.http, api, **HI)).text == "ab"


@every_api
@pytest.mark.parametrize(
    ("end", "status", "mentions"),
    [
        ([Failed(LOST)], 503, "was lost"),
        ([[Arguments(0, 0, "ta"), Failed(LOST)]], 503, "was lost"),
        ([LOST], 503, "was lost"),
        ([RuntimeError("private")], 500, "its log"),
        ([TimeoutError("private")], 500, "its log"),
        ([], 500, "broke off"),
        ([HANG], 504, "time limit"),
    ],
    ids=["event", "in a batch", "raised", "bug", "inner timeout", "silence", "hang"],
)
async def test_a_broken_call_never_looks_finished(api, end, status, mentions, monkeypatch):
    if HANG in end:
        monkeypatch.setattr(deadlines, "DELIVERY_S", 0.05)
    replay = Replay(*HALF_A_CALL, *end, limits={"request_seconds": 0.05})
    buffered = await replay.http.post(api.path, json=api.body(**HI))
    assert buffered.status_code == status
    assert mentions in api.error(buffered.json())
    streamed = await replay.http.post(api.path, json=api.body(**HI, stream=True))
    assert mentions in api.stream_error(streamed.text)
    assert "/da" in streamed.text
    for word in (".done", "content_block_stop", "private"):
        assert word not in streamed.text + buffered.text
    assert not replay.refusals


async def test_every_choice_has_to_finish():
    replay = Replay(Started(7), Text(1, "a"), finished(choice=0))
    response = await replay.http.post(CHAT.path, json=HI | {"n": 2, "stream": True})
    assert "broke off" in CHAT.error(CHAT.events(response.text)[-1])


async def test_the_official_clients_raise_on_a_broken_stream():
    async with listening(Replay(*HALF_A_CALL, Failed(LOST)).app) as url:
        gpt = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none")
        claude = anthropic.AsyncAnthropic(base_url=url, api_key="none")
        for opening in (
            gpt.chat.completions.create(model="m", stream=True, **HI),
            gpt.responses.create(model="m", stream=True, input="Hi"),
            claude.messages.create(model="m", stream=True, max_tokens=8, **HI),
        ):
            stream = await opening
            with pytest.raises((openai.APIError, anthropic.APIError), match="was lost"):
                _ = [event async for event in stream]


@every_api
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("way", [Failed, lambda error: error], ids=["event", "raised"])
async def test_overload_says_when_to_come_back(api, stream, status, way):
    replay = Replay(way(ApiError("busy", status=status)))
    response = await replay.http.post(api.path, json=api.body(**HI, stream=stream))
    assert (response.status_code, api.error(response.json())) == (status, "busy")
    assert int(response.headers["retry-after"]) > 0
