"""What clients get when their ingress dies, behind each kind of proxy."""

import asyncio
import json

import aiohttp
import pytest

from serve.model.hub import find_model
from tests.support.chat import tool, user
from tests.support.double_stack import PROXIES, serving_double
from tests.support.models import GRANITE
from tests.support.streams import Stream, model_metric, until

pytestmark = pytest.mark.stack

NOTE = tool("note", {"text": {"type": "string"}}, ["text"])


def note(text):
    call = json.dumps({"name": "note", "arguments": {"text": text}})
    messages = user(f"⟦<tool_call>\n{call}\n</tool_call>⟧")
    return {"messages": messages, "tools": [NOTE], "on_truncation": "close"}


@pytest.mark.parametrize("proxy", [None, *PROXIES])
async def test_no_reply_looks_whole_and_the_engine_is_freed(proxy, tmp_path):
    with serving_double(find_model(GRANITE), tmp_path, proxy, engine_flags=["--step=0.05"]) as up:
        long = note("a" + " word" * 5000)
        streamed, buffered = Stream(up.url, **long), Stream(up.url, **long, stream=False)
        await until(lambda: streamed.in_arguments and model_metric(up, "engine_slots") == 2)
        up.named("callseal:Ingress")[0].kill()
        errors = await asyncio.gather(streamed.task, buffered.task, return_exceptions=True)
        assert isinstance(errors[0], aiohttp.ClientPayloadError)
        assert b"[DONE]" not in streamed.received
        if proxy:
            assert (buffered.status, buffered.received) == (500, b"Internal Server Error")
        else:
            assert isinstance(errors[1], aiohttp.ClientConnectionError)

        def is_served():
            return up.post(**note("b")).status_code == 200

        await until(is_served)
        await until(lambda: model_metric(up, "engine_slots") == 0)
