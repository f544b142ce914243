"""Many streams at once, each read as a client would."""

import asyncio
import json
import time

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from serve.deploy.metrics.totals import SILENCE_S
from tests.support.chat import join_stream, stream_events

TIMEOUT_S = 600


class Stream:
    """One request, under way from the moment it is made."""

    def __init__(self, url, **body):
        self.status, self.headers, self.received = None, {}, b""
        self.task = asyncio.create_task(self._read(url, body))

    async def _read(self, url, body):
        timeout = aiohttp.ClientTimeout(TIMEOUT_S)
        async with (
            aiohttp.ClientSession(timeout=timeout) as session,
            session.post(f"{url}/v1/chat/completions", json={"stream": True, **body}) as response,
        ):
            self.status, self.headers = response.status, response.headers
            async for data in response.content.iter_any():
                self.received += data

    @property
    def in_arguments(self):
        return self.received.count(b'"arguments"') > 1

    @property
    def error(self):
        """The error body or event that it ended in, if any."""
        last = json.loads(self.received) if self.status != 200 else self._events[-1]
        return last.get("error")

    @property
    def reply(self):
        assert not self.error, self.error
        return join_stream(self._events)

    @property
    def _events(self):
        return stream_events(self.received.decode())


async def ended(streams):
    await asyncio.gather(*(stream.task for stream in streams))
    return streams


async def until(condition):
    """The condition may block, so it has a thread of its own."""
    async with asyncio.timeout(TIMEOUT_S):
        while not await asyncio.to_thread(condition):  # noqa: ASYNC110
            await asyncio.sleep(0.1)


def model_metric(stack, name, **labels):
    """The one series of `callseal_NAME` that has these labels."""
    (value,) = [
        sample.value
        for family in text_string_to_metric_families(stack.http.get("/metrics").text)
        for sample in family.samples
        if sample.name == f"callseal_{name}" and labels.items() <= sample.labels.items()
    ]
    return value


def has_two_replicas(stack):
    """One that has died stays in the gauge for a while after its successor has begun to load."""
    born = [each.create_time() for each in stack.named("ServeReplica:callseal:Replica")]
    settled = len(born) == 2 and time.time() - max(born) > SILENCE_S + 2
    return settled and model_metric(stack, "replicas") == 2
