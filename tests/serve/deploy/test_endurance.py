"""Endurance on real Ray, with the engine double: `make test ARGS='-m soak -s'`."""

import asyncio
import itertools
import json
import random
import time
from collections import Counter

import pytest

from serve.model.hub import find_model
from tests.support.chat import calls_of, tool, user
from tests.support.double_stack import serving_double
from tests.support.models import GRANITE
from tests.support.streams import Stream, model_metric, until

pytestmark = [pytest.mark.stack, pytest.mark.soak]

MINUTES = 20
CLIENTS = 8
NOTE = tool("note", {"text": {"type": "string"}}, ["text"])
WATCHED = ("callseal:Ingress", "callseal:Replica", "callseal:Grammars", "Totals")


@pytest.fixture
def server(tmp_path):
    with serving_double(find_model(GRANITE), tmp_path, engine_flags=["--step=0.01"]) as up:
        yield up


def private_mb(process):
    memory = process.memory_info()
    return (memory.rss - memory.shared) // 10**6


async def test_twenty_minutes_with_disconnects_leave_memory_flat_and_no_slot_held(server):
    chance, numbers, ends = random.Random(0), itertools.count(), Counter()

    async def client():
        while time.monotonic() < over:
            number, leaves = next(numbers), chance.random() < 0.4
            # A reply that its client leaves would go on for most of a minute.
            text = f"{number % 500}" + " word" * (4000 if leaves else chance.randrange(20))
            call = json.dumps({"name": "note", "arguments": {"text": text}})
            messages = user(f"{number} ⟦<tool_call>\n{call}\n</tool_call>⟧")
            streamed = not leaves or chance.random() < 0.7
            body = {"tools": [NOTE], "tool_choice": "required", "stream": streamed}
            stream = Stream(server.url, messages=messages, **body)
            if leaves:
                await asyncio.sleep(chance.random() ** 3)
                stream.task.cancel()
            else:
                await stream.task
                assert calls_of(stream.reply["choices"][0]) == [("note", {"text": text})]
            ends["left" if leaves else "whole"] += 1
            await asyncio.sleep(chance.random())

    processes = {title: server.named(title)[0] for title in WATCHED}
    megabytes, over = [], time.monotonic() + 60 * MINUTES
    async with asyncio.TaskGroup() as clients:
        for _ in range(CLIENTS):
            clients.create_task(client())
        for minute in range(1, MINUTES + 1):
            await asyncio.sleep(60)
            megabytes.append({title: private_mb(each) for title, each in processes.items()})
            slots = await asyncio.to_thread(model_metric, server, "engine_slots")
            print(f"minute {minute}: {dict(ends)}, {slots:.0f} slots, {megabytes[-1]}", flush=True)
            assert slots <= 3 * CLIENTS, "replies go on after their clients have left"

    async with asyncio.timeout(15):
        for gauge in "engine_slots", "running_requests", "queued_requests":
            await until(lambda gauge=gauge: model_metric(server, gauge) == 0)
    assert model_metric(server, "requests_total", outcome="failed") == 0
    for title, halfway in megabytes[MINUTES // 2 - 1].items():
        assert megabytes[-1][title] <= 1.05 * halfway + 2, title
