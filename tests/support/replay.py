"""A backend that keeps what it was asked and plays back given events, faults among them."""

import asyncio
from pathlib import Path
from types import SimpleNamespace

import httpx

from serve.deploy.failover import with_failover
from serve.deploy.metrics.request_stats import ModelStats, RequestStats
from serve.events import Finished, Started, Text, Usage
from serve.stream_state import StreamState
from serve.wire.routes import create_api
from tests.support.configs import one_model
from tests.support.counts import Counts

HANG = object()


def finished(reason="stop", closure=None, choice=0, **fields):
    return Finished(choice, reason, closure, Usage(chosen_tokens=5, forced_tokens=3), **fields)


class Replay:
    def __init__(self, *steps, **config):
        """A step is an event, a batch of them, an exception to raise, a pause, or HANG."""
        self.steps = steps or (Started(7), Text(0, "Hi"), finished())
        self.requests = []
        self.refusals = []
        self.hanging = asyncio.Event()
        self.closed = asyncio.Event()
        config = {"model": "m", "served_names": ("m",), "store_directory": Path("unused")} | config
        self.app = create_api(one_model(**config), self, lambda *seen: self.refusals.append(seen))
        transport = httpx.ASGITransport(self.app)
        self.http = httpx.AsyncClient(transport=transport, base_url="http://callseal")

    def stream(self, request, buffered):
        """Through the real failover, on which the routes rely for a reply's start and end."""
        stream, replica = StreamState(request), SimpleNamespace(stream=self._play)
        stats = RequestStats(ModelStats("m", Counts()), stream)
        return with_failover(replica, stream, stats, buffered)

    async def _play(self, request, buffered):
        self.requests.append(request)
        try:
            for step in self.steps:
                if step is HANG:
                    self.hanging.set()
                    await asyncio.Future()
                if isinstance(step, float):
                    await asyncio.sleep(step)
                    continue
                if isinstance(step, Exception):
                    raise step
                if step:  # No replica sends an empty batch.
                    yield step if isinstance(step, list) else [step]
        finally:
            self.closed.set()

    async def count_tokens(self, request):
        self.requests.append(request)
        return 7

    def context(self, model):
        return 1024

    async def is_ready(self):
        return True


async def understood(api, **body):
    """The request that a backend gets for this body."""
    replay = Replay()
    response = await replay.http.post(api.path, json=body)
    assert response.status_code == 200, response.text
    api.buffered(response.json())
    return replay.requests[0]


async def refusal(api, **body):
    response = await Replay().http.post(api.path, json=body)
    assert response.status_code == 400
    return api.error(response.json())
