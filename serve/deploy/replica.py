"""The replica deployment: one vLLM engine and the decode loop."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from grammar_service.client import GrammarClient
from serve.config import ServerConfig
from serve.deploy.metrics import REPLICA_CPU, FleetMeter
from serve.engine.platform import prepare_process
from serve.errors import StartupError
from serve.events import Event, Failed, Warmed
from serve.request import Message, Request, Sampling

_WARM_UP = Request(
    messages=(Message("user", "Hi"),),
    answer_schema={
        "prefixItems": [{"type": "string", "minLength": 20}, {"type": "boolean"}],
        "type": "array",
        "minItems": 2,
    },
    sampling=Sampling(seed=0, temperature=1.0),  # So that it waits for its automaton.
    max_tokens=2,
)


class Replica:
    async def __init__(self, config: ServerConfig, grammars: Any) -> None:  # type: ignore[misc]
        prepare_process(config.replicas.most * config.tensor_parallel_size)
        # These import torch, which must find the process prepared.
        from serve.decode.responder import Responder
        from serve.engine.adapter import VllmEngine
        from serve.model.prompt import Prompter
        from serve.model.tokenizer import Tokenizer

        engine = self._engine = VllmEngine(config)
        await engine.start()
        tokenizer = Tokenizer(engine.hf_tokenizer, engine.vocabulary)
        prompter = Prompter(engine.hf_tokenizer, tokenizer, engine.context, config.dialect)
        self._meter = FleetMeter()
        client = GrammarClient(grammars.automaton.remote, engine.vocabulary, self._meter)
        self._responder = Responder(
            engine, tokenizer, prompter, client, config.truncation, config.calibration
        )
        self._summary = f"{prompter.dialect.name} dialect, {engine.summary}"

        # The first request can take most of a minute, and no client should be the one to wait.
        for event in await self.complete(_WARM_UP):
            if isinstance(event, Failed):
                raise StartupError(f"the warm-up request failed: {event.error}")

    async def stream(self, request: Request) -> AsyncGenerator[list[Event], None]:
        async with aclosing(self._responder.respond(request)) as batches:
            async for batch in batches:
                yield batch
        self._meter.count_cpu(REPLICA_CPU)

    async def complete(self, request: Request) -> list[Event]:
        async with aclosing(self.stream(request)) as batches:
            return [event async for batch in batches for event in batch]

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        return await self._responder.warm(request)

    async def summary(self) -> str:
        return self._summary

    async def check_health(self) -> None:
        await self._engine.check_health()

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.shutdown()
