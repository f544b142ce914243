"""What clients get when their ingress dies, behind each kind of proxy."""

import asyncio
import json

import aiohttp

from tests.support.chat import tool, user
from tests.support.streams import Stream, model_metric, until

NOTE = tool("note", {"text": {"type": "string"}}, ["text"])


def note(text):
    call = json.dumps({"name": "note", "arguments": {"text": text}})
    messages = user(f"⟦<tool_call>\n{call}\n</tool_call>⟧")
    return {"messages": messages, "tools": [NOTE], "on_truncation": "close"}


async def assert_no_reply_looks_whole_and_the_engine_is_freed(server, proxy):
    def slots():
        return model_metric(server, "engine_slots", model="double")

    long = note("a" + " word" * 5000)
    streamed, buffered = Stream(server.url, **long), Stream(server.url, **long, stream=False)
    await until(lambda: streamed.in_arguments and slots() == 2)
    server.named("callseal:Ingress")[0].kill()
    errors = await asyncio.gather(streamed.task, buffered.task, return_exceptions=True)
    assert isinstance(errors[0], aiohttp.ClientPayloadError)
    assert b"[DONE]" not in streamed.received
    answered = (buffered.status, buffered.received) == (500, b"Internal Server Error")
    hung_up = buffered.status is None and isinstance(errors[1], aiohttp.ClientConnectionError)
    # HAProxy hangs up if it had reused its connection to the ingress, and otherwise answers.
    assert {None: hung_up, "python": answered, "haproxy": answered or hung_up}[proxy], errors
    await until(lambda: server.post(**note("b")).status_code == 200)
    await until(lambda: slots() == 0)
