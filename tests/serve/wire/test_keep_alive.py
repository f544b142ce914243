"""A silent stream shows signs of life, which add nothing to its reply."""

import asyncio

import pytest

from serve.errors import ApiError
from serve.events import Arguments, CallOpened, Failed, Started, Text
from serve.wire import delivery
from tests.support.apis import CHAT, every_api
from tests.support.chat import join_stream, user
from tests.support.replay import Replay, finished

HI = {"messages": user("Hi"), "stream": True}
PAUSE = 0.15
REPLY = (
    Started(7),
    Text(0, "So."),
    CallOpened(0, 0, "look"),
    Arguments(0, 0, "{}"),
    finished("tool_calls"),
)


@pytest.fixture(autouse=True)
def _short_silence(monkeypatch):
    monkeypatch.setattr(delivery, "KEEP_ALIVE_S", PAUSE / 5)


async def streamed(api, *steps, **body):
    return await Replay(*steps).http.post(api.path, json=api.body(**HI, **body))


@every_api
@pytest.mark.parametrize("at", range(len(REPLY)), ids=[type(event).__name__ for event in REPLY])
async def test_a_silence_anywhere_is_filled_with_events(api, at):
    quick = api.streamed((await streamed(api, list(REPLY))).text)
    text = (await streamed(api, list(REPLY[:at]), PAUSE, list(REPLY[at:]))).text
    slow = api.streamed(text)
    assert slow == quick
    assert len(slow.raw) > len(quick.raw)
    assert not any(line.startswith(":") for line in text.splitlines())


@every_api
async def test_a_stream_that_is_never_silent_gets_none(api, monkeypatch):
    monkeypatch.setattr(delivery, "KEEP_ALIVE_S", 1.0)
    words = [Text(0, "a")] * 30
    quick = await streamed(api, Started(7), *words, finished())
    steady = await streamed(api, Started(7), *(s for w in words for s in (0.05, w)), finished())
    assert len(api.events(steady.text)) == len(api.events(quick.text))


@every_api
async def test_a_refusal_after_a_long_wait_is_an_error_event(api):
    response = await streamed(api, PAUSE, Failed(ApiError("the prompt is too long")))
    assert (response.status_code, api.stream_error(response.text)) == (
        200,
        "the prompt is too long",
    )


async def test_no_chunk_follows_the_end_of_its_choice():
    steps = (Started(7), finished(choice=0), PAUSE, finished(choice=1), PAUSE)
    chunks = CHAT.events((await streamed(CHAT, *steps, n=2)).text)
    assert [choice["finish_reason"] for choice in join_stream(chunks)["choices"]] == ["stop"] * 2
    assert len(chunks) > 5


async def test_no_task_outlives_its_stream():
    before = asyncio.all_tasks()
    await streamed(CHAT, *REPLY)
    await asyncio.sleep(0)
    assert asyncio.all_tasks() <= before
