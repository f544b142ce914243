"""The replica deployment: one vLLM engine and the decode loop."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Any

import ray

from grammar_service.client import GrammarClient
from serve.config import ModelConfig, SharedConfig
from serve.deploy.metrics.definitions import REPLICA_CPU, ModelMetrics
from serve.deploy.metrics.engine_totals import Snapshots
from serve.deploy.metrics.meter import FleetMeter
from serve.deploy.node import mark_warm, prepare_replica
from serve.deploy.rpc.channel import Address
from serve.deploy.rpc.messages import Method
from serve.deploy.rpc.server import Emit, RpcServer
from serve.deploy.tracing import start_tracing
from serve.deploy.tuning import collect_garbage_less_often, shorten_pauses
from serve.errors import ApiError, StartupError
from serve.events import Failed
from serve.request import Message, Request, Sampling

logger = logging.getLogger("ray.serve")

_WATCH_PERIOD_S = 0.5
_WARM_UP = Request(
    messages=(Message("user", "Hi"),),
    answer_schema={
        "prefixItems": [{"type": "string", "minLength": 20}, {"type": "boolean"}],
        "type": "array",
        "minItems": 2,
    },
    sampling=Sampling(seed=0, temperature=1.0),  # So that it waits for its automaton.
    max_tokens=2,
    on_truncation="close",
    on_override="force",
)


class Replica:
    async def __init__(  # type: ignore[misc]
        self, model: ModelConfig, config: SharedConfig, grammars: Any
    ) -> None:
        collect_garbage_less_often()
        model = await prepare_replica(model, config.on_cluster)
        # These import torch, which must find the process prepared.
        from serve.decode.responder import Responder
        from serve.model.prompt import Prompter
        from serve.model.tokenizer import Tokenizer

        tracing = self._tracing = start_tracing(config.otlp_traces_endpoint)
        engine = self._engine = self.create_engine(model, config)
        await engine.start()
        tokenizer = Tokenizer(engine.hf_tokenizer, engine.vocabulary)
        prompter = Prompter(
            engine.hf_tokenizer,
            tokenizer,
            engine.context,
            model.dialect,
            config.dialects,
            model.chat_template,
            model.template_defaults,
            engine.vision,
        )
        self._meter = FleetMeter(eager=False)
        client = GrammarClient(partial(_ask, grammars), engine.vocabulary, self._meter)
        self._responder = Responder(
            engine,
            tokenizer,
            prompter,
            client,
            config.truncation,
            model.calibration,
            config.reasoning,
        )
        self._summary = f"{prompter.dialect.name} dialect, {engine.summary}"

        # The first request can take most of a minute, and no client should be the one to wait.
        try:
            await self._responder.respond(_WARM_UP, lambda _: None)
        except ApiError as error:
            raise StartupError(f"the warm-up request failed: {error}") from None

        shorten_pauses()
        metrics = ModelMetrics(model.served_names[0])
        self._meter.watch(metrics.replicas, lambda: 1)
        self._meter.watch(metrics.slots, lambda: engine.held)
        self._meter.watch_engine(Snapshots(engine.metrics, model.served_names[0]))
        self._meter.send_soon()
        answer = tracing.around_replica(self._answer) if tracing else self._answer
        self._rpc = RpcServer(answer, engine.context)
        self._address = await self._rpc.start(ray.util.get_node_ip_address())
        self._watching = asyncio.create_task(self._watch_engine())
        if config.warm_file:
            mark_warm(config.warm_file)

    def create_engine(self, model: ModelConfig, config: SharedConfig) -> Any:
        from serve.engine.adapter import VllmEngine

        return VllmEngine(model, config)

    async def address(self) -> Address:
        """Requests come in there, and not through Ray."""
        return self._address

    async def _answer(self, method: Method, request: Request, emit: Emit) -> None:
        try:
            if method == "warm":
                emit(await self._responder.warm(request))
            elif method == "count_tokens":
                emit(await self._responder.count_tokens(request))
            elif method == "tokenize":
                emit(await self._responder.tokenize(request))
            else:
                await self._responder.respond(request, emit)
        except ApiError as error:  # If raised, it would be logged, and it may quote the prompt.
            await self._stall_if_dead()
            emit(Failed(error))
        self._meter.count_cpu(REPLICA_CPU)
        if not self._engine.held:  # Under load, the heartbeat will do.
            self._meter.send_soon()

    async def summary(self) -> str:
        return self._summary

    async def check_health(self) -> None:
        await self._engine.check_health()

    async def _watch_engine(self) -> None:
        """Ends the replica with its engine. Ray would wait for three failed health checks."""
        with suppress(Exception):
            while True:
                await self.check_health()
                await asyncio.sleep(_WATCH_PERIOD_S)
        logger.error("The engine is dead. This replica ends, and Ray Serve starts another.")
        self._rpc.close()
        try:
            await asyncio.to_thread(self._engine.shutdown)
        finally:
            ray.kill(ray.get_runtime_context().current_actor)

    async def _stall_if_dead(self) -> None:
        """A dead engine's error is not passed on: the ingress loses the replica, and resumes."""
        try:
            await self.check_health()
        except Exception:
            await asyncio.Event().wait()

    async def __del__(self) -> None:
        """Ray Serve awaits this for up to `drain_seconds`."""
        if hasattr(self, "_watching"):
            await self._rpc.drain()
            self._watching.cancel()
            if self._tracing:
                await self._tracing.flush()
        if hasattr(self, "_engine"):
            self._engine.shutdown()


async def _ask(grammars: Any, *arguments: object) -> Any:
    response = grammars.automaton.remote(*arguments)
    try:
        return await response
    except asyncio.CancelledError:
        response.cancel()
        raise
