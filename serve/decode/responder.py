"""Answers one request: renders its prompt, decodes its choices, and yields their events."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable

from grammar_service.client import GrammarClient
from serve.config import TruncationPolicy
from serve.decode.engine import Engine
from serve.decode.forced import ForcedTokens
from serve.decode.loop import ChoiceDecoder, Toolkit
from serve.decode.masks import TokenIndex
from serve.decode.plan import Plan, plan_reply
from serve.decode.supply import AutomatonSupply
from serve.errors import ApiError, server_error
from serve.events import Event, Failed, Started, Warmed
from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer
from serve.request import Request

logger = logging.getLogger(__name__)


class Responder:
    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        prompter: Prompter,
        grammars: GrammarClient,
        truncation: TruncationPolicy,
    ) -> None:
        self._engine = engine
        self._prompter = prompter
        self._truncation = truncation
        index = TokenIndex(tokenizer.vocabulary)
        forced = ForcedTokens(tokenizer, index, prompter.dialect)
        self._kit = Toolkit(tokenizer, index, forced, AutomatonSupply(grammars))

    async def respond(self, request: Request) -> AsyncGenerator[list[Event], None]:
        """Each batch is whatever happened since the last, so a slow reader gets fewer."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        work = asyncio.create_task(self._work(request, events.put_nowait))
        work.add_done_callback(lambda _: events.put_nowait(None))
        try:
            done = False
            while not done:
                taken = [await events.get(), *(events.get_nowait() for _ in range(events.qsize()))]
                done = taken[-1] is None
                if batch := [event for event in taken if event is not None]:
                    yield batch
        finally:
            work.cancel()

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        """Has the request's automata compiled and stored, without running the model."""
        outcomes: list[Warmed | Failed] = []
        for target in (await asyncio.to_thread(self._plan, request)).targets:
            try:
                entry = await self._kit.automata.fetch(target)
                outcomes.append(Warmed(target.tool, len(entry.pack())))
            except ApiError as error:
                outcomes.append(Failed(error))
        return outcomes

    async def _work(self, request: Request, emit: Callable[[Event], None]) -> None:
        try:
            plan, prompt = await asyncio.to_thread(self._prepare, request)
            emit(Started(len(prompt)))
            async with asyncio.TaskGroup() as tasks:
                warming = tasks.create_task(self._kit.automata.prefetch(plan.targets))
                choices = [
                    tasks.create_task(self._decode(plan, prompt, choice, emit))
                    for choice in range(request.choices)
                ]
                await asyncio.wait(choices)
                warming.cancel()
        except* ApiError as errors:
            emit(Failed(next(e for e in errors.exceptions if isinstance(e, ApiError))))
        except* Exception:
            logger.exception("A request failed.")
            emit(Failed(server_error("the replica failed on this request; its log has the cause")))

    def _prepare(self, request: Request) -> tuple[Plan, list[int]]:
        size = len(self._kit.tokenizer.vocabulary.tokens)
        for token in request.sampling.logit_bias:
            if token >= size:
                message = f"logit_bias: token {token} is outside this model's vocabulary of {size}"
                raise ApiError(message, "logit_bias")
        prompt = self._prompter.encode(request)
        return self._plan(request), prompt

    def _plan(self, request: Request) -> Plan:
        return plan_reply(request, self._prompter.dialect, self._truncation)

    async def _decode(
        self, plan: Plan, prompt: list[int], choice: int, emit: Callable[[Event], None]
    ) -> None:
        session = self._engine.open(prompt, plan.request.cache_salt)
        try:
            room = self._prompter.context - len(prompt)
            await ChoiceDecoder(self._kit, plan, session, room, choice, emit).run()
        finally:
            await session.close()
