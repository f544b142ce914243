"""The ingress deployment: the HTTP routes, in front of the replicas."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from fastapi import FastAPI
from ray import serve as ray_serve

from serve.config import ServerConfig
from serve.deploy.account import Account, Books, log_refusal
from serve.deploy.catalog import INGRESS_CPU
from serve.deploy.link import Link
from serve.deploy.metrics import FleetMeter
from serve.deploy.node import with_secrets
from serve.deploy.outgoing import Outgoing
from serve.deploy.relay import ask, relay
from serve.errors import server_error
from serve.events import Event, Failed, Warmed
from serve.request import Request
from serve.wire.api import create_api


class Fleet:
    """The routes' backend. `names` has the served names of each handle's model."""

    def __init__(
        self, handle: Any, *more_handles: Any, names: Sequence[Sequence[str]] = (("default",),)
    ) -> None:
        self.meter = FleetMeter(eager=False)
        self._models: list[tuple[Link, Books]] = []
        self._by_name: dict[str | None, tuple[Link, Books]] = {}
        for replicas, served in zip((handle, *more_handles), names, strict=True):
            books = Books(served[0], self.meter)
            self.meter.watch(books.metrics.queued, books.queued.__len__)
            self.meter.watch(books.metrics.running, books.running.__len__)
            self._models.append((Link(replicas), books))
            self._by_name |= dict.fromkeys(served, self._models[-1])

    def stream(self, request: Request) -> AsyncGenerator[list[Event], None]:
        return self._reply(request, buffered=False)

    async def complete(self, request: Request) -> list[Event]:
        async with aclosing(self._reply(request, buffered=True)) as batches:
            return [event async for batch in batches for event in batch]

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        outcomes: list[Warmed | Failed] = await ask(self._model(request)[0], "warm", request)
        return outcomes

    async def count_tokens(self, request: Request) -> int:
        count: int | Failed = await ask(self._model(request)[0], "count_tokens", request)
        if isinstance(count, Failed):
            raise count.error
        return count

    async def metrics(self) -> bytes:
        return await self.meter.scrape()

    async def is_ready(self) -> bool:
        """One model that is down must not take the others out of service."""
        for link, _ in self._models:
            if await link.has_replica():
                return True
        return False

    def _model(self, request: Request) -> tuple[Link, Books]:
        return self._by_name.get(request.model, self._models[0])

    async def _reply(self, request: Request, buffered: bool) -> AsyncGenerator[list[Event], None]:
        link, books = self._model(request)
        account = Account(books, request)
        try:
            async with aclosing(relay(link, request, account, buffered)) as batches:
                async for batch in batches:
                    yield batch
        except Exception:
            account.observe([Failed(server_error("the relay failed"))])
            raise
        finally:
            account.close()
            self.meter.count_cpu(INGRESS_CPU)


@ray_serve.ingress()
class Ingress:
    def __init__(self, config: ServerConfig, replicas: Any, *more_replicas: Any) -> None:
        """Takes a handle for each of `config.models`."""
        config = with_secrets(config)
        fleet = Fleet(replicas, *more_replicas, names=[each.served_names for each in config.models])
        self._api = create_api(config, fleet, log_refusal)
        self._api.add_middleware(Outgoing, meter=fleet.meter)
        fleet.meter.send_soon()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api
