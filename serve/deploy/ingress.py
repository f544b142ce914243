"""The ingress deployment: the HTTP routes, in front of the replicas."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from fastapi import FastAPI
from ray import serve as ray_serve

from serve.config import ServerConfig
from serve.deploy.metrics import INGRESS_CPU, FleetMeter
from serve.events import Event, Failed, Warmed
from serve.request import Request
from serve.wire.api import create_api

_READY_TIMEOUT_S = 5


class Fleet:
    """The routes' backend.

    Ray does not pass a cancellation on to downstream calls, so each is cancelled here."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._streaming = handle.options(stream=True)
        self._meter = FleetMeter()

    async def stream(self, request: Request) -> AsyncGenerator[list[Event], None]:
        batches = self._streaming.stream.remote(request)
        try:
            async for batch in batches:
                yield batch
        except BaseException:
            batches.cancel()
            raise
        self._meter.count_cpu(INGRESS_CPU)

    async def complete(self, request: Request) -> list[Event]:
        events: list[Event] = await _result(self._handle.complete.remote(request))
        self._meter.count_cpu(INGRESS_CPU)
        return events

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        outcomes: list[Warmed | Failed] = await _result(self._handle.warm.remote(request))
        return outcomes

    async def metrics(self) -> bytes:
        return await self._meter.scrape()

    async def is_ready(self) -> bool:
        try:
            async with asyncio.timeout(_READY_TIMEOUT_S):
                await _result(self._handle.check_health.remote())
        except Exception:
            return False
        return True


async def _result(response: Any) -> Any:
    try:
        return await response
    except asyncio.CancelledError:
        response.cancel()
        raise


@ray_serve.ingress()
class Ingress:
    def __init__(self, config: ServerConfig, replicas: Any) -> None:
        self._api = create_api(config, Fleet(replicas))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api
