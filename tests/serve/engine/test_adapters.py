"""More adapters than one batch may have, under the scheduler that GPUs use."""

import asyncio
import json
from dataclasses import replace

from serve.calibration import Calibration
from serve.events import Arguments, Decided
from serve.wire.chat.request import ChatRequest
from tests.support.chat import tool
from tests.support.scripted_server import ADAPTERS, call, script

FLAGS = tool("flags", {key: {"type": "boolean"} for key in "abcdef"}, "abcdef")
WANTED = json.dumps(dict(zip("abcdef", [True, False] * 3, strict=True)))


async def events_of(server, adapter, **body):
    body |= {"messages": script(call("flags", WANTED)), "tools": [FLAGS]}
    request = ChatRequest.model_validate(body).to_request()
    async with asyncio.timeout(60):
        return await server.complete(replace(request, adapter=adapter))


async def test_adapters_take_turns_while_their_requests_are_held_for_drafts(scripted):
    await scripted.worker("set_step_time", 0.002)
    replies = await asyncio.gather(*(events_of(scripted, name) for name in (*ADAPTERS, None) * 4))
    await scripted.worker("set_step_time", 0)
    for events in replies:
        assert "".join(each.text for each in events if isinstance(each, Arguments)) == WANTED


async def test_a_replica_without_the_adapter_does_not_answer_with_the_base_model(scripted):
    error = (await events_of(scripted, "added-later"))[-1].error
    assert (error.status, error.code) == (503, "unavailable")


async def test_the_base_models_calibration_is_not_applied_to_an_adapter(scripted):
    async def records(server, adapter):
        events = await events_of(server, adapter, choice_logprobs={"kinds": ["boolean"]})
        return [each for each in events if isinstance(each, Decided)]

    calibrated = scripted.variant(calibration=Calibration(temperatures={"boolean": 3.0}))
    plain = await records(scripted, None)
    assert await records(calibrated, ADAPTERS[0]) == plain != await records(calibrated, None)
