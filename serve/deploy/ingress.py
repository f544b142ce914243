"""The ingress deployment: the HTTP routes, in front of the replicas."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import serve as ray_serve
from starlette.types import ASGIApp

from serve.config import ModelConfig, ServerConfig
from serve.deploy.cors import with_cors
from serve.deploy.failover import ask, with_failover
from serve.deploy.listener import HttpServer, take_over
from serve.deploy.metrics.definitions import INGRESS_CPU
from serve.deploy.metrics.meter import FleetMeter
from serve.deploy.metrics.request_stats import ModelStats, RequestStats, log_refusal
from serve.deploy.metrics.responses import Outgoing
from serve.deploy.node import with_secrets
from serve.deploy.options import ONGOING
from serve.deploy.ray_internals import ServeDiscovery
from serve.deploy.router import Router
from serve.deploy.rpc.messages import Method
from serve.deploy.tracing import Tracing, start_tracing
from serve.deploy.tuning import collect_garbage_less_often, shorten_pauses
from serve.errors import server_error
from serve.events import Event, Failed, Tokenized, Warmed
from serve.request import Request
from serve.stream_state import StreamState
from serve.wire.routes import create_api

_PROBE_S = 0.5


class Fleet:
    """The routes' backend. It takes a handle for each model."""

    def __init__(
        self, models: Sequence[ModelConfig], handles: Sequence[Any], tracing: Tracing | None
    ) -> None:
        self._tracing = tracing
        self.meter = FleetMeter(eager=False)
        self._models: list[tuple[Router, ModelStats]] = []
        self._by_name: dict[str | None, tuple[Router, ModelStats]] = {}
        self._adapters = {name for model in models for name in model.adapters}
        for model, handle in zip(models, handles, strict=True):
            model_stats = ModelStats(model.served_names[0], self.meter)
            self.meter.watch(model_stats.metrics.queued, model_stats.queued.__len__)
            self.meter.watch(model_stats.metrics.running, model_stats.running.__len__)
            router = Router(ServeDiscovery(handle), model.max_running, model.max_queued)
            self._models.append((router, model_stats))
            self._by_name |= dict.fromkeys(model.served_names, self._models[-1])
            for name in model.adapters:
                own = ModelStats(name, self.meter, base=model_stats)
                self.meter(own.metrics.rejections, 0)  # So that its series exist from the start.
                self._by_name[name] = router, own

    async def stream(self, request: Request, buffered: bool) -> AsyncGenerator[list[Event], None]:
        router, model_stats = self._model(request)
        stream = StreamState(self._for_replica(request))
        stats = RequestStats(model_stats, stream)
        try:
            async with aclosing(with_failover(router, stream, stats, buffered)) as batches:
                async for batch in batches:
                    yield batch
        except Exception:
            stream.take([Failed(server_error("the ingress failed"))])
            raise
        finally:
            fields = stats.close()
            if self._tracing:
                self._tracing.note(fields)
            self.meter.count_cpu(INGRESS_CPU)

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        outcomes: list[Warmed | Failed] = await self._ask("warm", request)
        return outcomes

    async def count_tokens(self, request: Request) -> int:
        count: int = await self._ask("count_tokens", request)
        return count

    async def tokenize(self, request: Request) -> Tokenized:
        prompt: Tokenized = await self._ask("tokenize", request)
        return prompt

    def context(self, model: str) -> int | None:
        return self._by_name[model][0].context

    async def metrics(self) -> bytes:
        return await self.meter.scrape()

    async def is_ready(self) -> bool:
        """One model that is down must not take the others out of service."""
        if not self._has_replica():  # One may be starting to serve at this moment.
            await asyncio.sleep(_PROBE_S)
        return self._has_replica()

    @property
    def ongoing(self) -> int:
        return sum(
            len(model_stats.queued) + len(model_stats.running) for _, model_stats in self._models
        )

    def _has_replica(self) -> bool:
        return any(router.has_replica for router, _ in self._models)

    def _model(self, request: Request) -> tuple[Router, ModelStats]:
        return self._by_name.get(request.model, self._models[0])

    def _for_replica(self, request: Request) -> Request:
        if request.model in self._adapters:
            request = replace(request, adapter=request.model)
        return replace(request, trace=self._tracing.headers()) if self._tracing else request

    async def _ask(self, method: Method, request: Request) -> Any:
        return await ask(self._model(request)[0], method, self._for_replica(request))


@ray_serve.ingress()
class Ingress:
    def __init__(self, config: ServerConfig, handover: Path | None, *handles: Any) -> None:
        """With a `handover` it serves HTTP itself. Without, Ray Serve brings it the requests."""
        collect_garbage_less_often()
        config = with_secrets(config)
        tracing = self._tracing = start_tracing(config.otlp_traces_endpoint)
        fleet = self._fleet = Fleet(config.models, handles, tracing)
        api = create_api(config, fleet, log_refusal)
        api.add_middleware(Outgoing, meter=fleet.meter, proxied=not handover)
        self._api = with_cors(tracing.around_app(api) if tracing else api, config.cors)
        self._http = HttpServer(self._api, take_over(handover)) if handover else None
        shorten_pauses()
        fleet.meter.send_soon()

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._api

    async def record_autoscaling_stats(self) -> dict[str, int]:
        return {ONGOING: self._fleet.ongoing}

    async def __del__(self) -> None:
        """Ray Serve awaits this for up to `drain_seconds`."""
        if http := getattr(self, "_http", None):
            await http.drain()
        if tracing := getattr(self, "_tracing", None):
            await tracing.flush()
