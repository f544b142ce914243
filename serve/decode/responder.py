"""Answers one request: renders its prompt, decodes its choices, and yields their events."""

import asyncio
import logging
import pickle
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from functools import partial
from typing import cast

import closer
from grammar_service.client import GrammarClient
from serve.calibration import Calibration
from serve.config import ReasoningPolicy, TruncationPolicy
from serve.decode.automata import TargetAutomata
from serve.decode.choice import ChoiceDecoder
from serve.decode.context import DecodeContext
from serve.decode.engine import Engine, Prompt
from serve.decode.guidance import Guidance, guidance_for
from serve.decode.plan import Plan, plan_reply
from serve.decode.resume import Unsent
from serve.decode.sampling import tolerates_late_masks
from serve.decode.scoring.records import Recorder
from serve.decode.session import Session
from serve.decode.thinking import stage_of
from serve.errors import ApiError, server_error
from serve.events import Event, Failed, Started, Unenforced, Warmed
from serve.matching.jump import JumpForward
from serve.matching.trie import TokenTrie
from serve.model.prompt import Prompter
from serve.model.syntax import A_SENTENCE_OR_TWO
from serve.model.tokenizer import Tokenizer
from serve.request import Request
from serve.schemas import are_compiled

logger = logging.getLogger(__name__)

_LIGHT_PARTS, _LIGHT_BYTES = 8, 4096


class Responder:
    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        prompter: Prompter,
        grammars: GrammarClient,
        truncation: TruncationPolicy,
        calibration: Calibration | None = None,
        reasoning: ReasoningPolicy | None = None,
    ) -> None:
        self._engine = engine
        self._prompter = prompter
        self._truncation = truncation
        self._calibration = calibration or Calibration()
        self._reasoning = reasoning or ReasoningPolicy()
        trie = TokenTrie(tokenizer.vocabulary)
        jump = JumpForward(tokenizer, trie, prompter.dialect, prompter.thinking)
        self._context = DecodeContext(tokenizer, trie, jump, TargetAutomata(grammars))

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

    async def count_tokens(self, request: Request) -> int:
        """The prompt's length, even if the context could not hold it."""
        self._check_options(request)
        return await asyncio.to_thread(self._prompter.count, request)

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        """Has the request's automata compiled and stored, without running the model."""
        outcomes: list[Warmed | Failed] = []
        try:
            plan = await asyncio.to_thread(self._plan, request)
        except ApiError as error:
            return [Failed(error)]
        for target in plan.targets:
            try:
                entry = await self._context.automata.fetch(target)
                outcomes.append(Warmed(target.tool, len(entry.pack())))
            except ApiError as error:
                outcomes.append(Failed(error))
        return outcomes

    async def _work(self, request: Request, emit: Callable[[Event], None]) -> None:
        try:
            if _is_light(request):
                plan, guidance, prompt = self._prepare(request)
            else:
                plan, guidance, prompt = await asyncio.to_thread(self._prepare, request)
            emit(Started(len(prompt.tokens), _unenforced(plan)))
            async with asyncio.TaskGroup() as tasks:
                # A reply that can go ahead of its automaton orders only the one that it uses.
                ahead = () if tolerates_late_masks(request.sampling) else plan.targets
                warming = tasks.create_task(self._context.automata.prefetch(ahead))
                choices = [
                    tasks.create_task(self._decode(plan, guidance, prompt, choice, emit))
                    for choice in range(request.choices)
                    if not request.sent_of(choice).finished
                ]
                await asyncio.gather(*choices, return_exceptions=True)
                warming.cancel()
        except* ApiError as errors:
            emit(Failed(cast(ApiError, _first(errors))))
        except* closer.SchemaError as errors:
            emit(Failed(ApiError(str(_first(errors)), "tools", "invalid_schema")))
        except* Exception:
            logger.exception("Request %s failed.", request.id)
            emit(Failed(server_error("the replica failed on this request; its log has the cause")))

    def _prepare(self, request: Request) -> tuple[Plan, Guidance, Prompt]:
        size = len(self._context.tokenizer.vocabulary.tokens)
        for token in request.sampling.logit_bias:
            if token >= size:
                message = f"logit_bias: token {token} is outside this model's vocabulary of {size}"
                raise ApiError(message, "logit_bias")
        self._check_options(request)
        plan, prompt = self._plan(request), self._prompter.encode(request)
        thinking, preamble = self._prompter.thinking, self._reasoning.preamble
        if preamble is None:  # Models that can think are recent, and announce their calls.
            preamble = plan.dialect.preamble or A_SENTENCE_OR_TWO * bool(thinking)
        codec, reserve = self._context.jump.codec, self._reasoning.reserve
        stage = stage_of(prompt, thinking, codec)
        plan = replace(plan, thinking=thinking, stage=stage, reserve=reserve, preamble=preamble)
        guidance = guidance_for(plan, codec, request.guesses and self._engine.guesses)
        return plan, guidance, Prompt(prompt, request.cache_salt)

    def _check_options(self, request: Request) -> None:
        allowed = self._reasoning.template_options
        for name in request.template_options:
            if name not in allowed:
                raise ApiError(
                    f"chat_template_kwargs: this server does not take {name[:64]!r}; "
                    f"it takes {', '.join(allowed) or 'none'}",
                    "chat_template_kwargs",
                )

    def _plan(self, request: Request) -> Plan:
        pack = self._context.jump.codec.pack
        return plan_reply(request, self._prompter.dialect, self._truncation, pack)

    async def _decode(
        self,
        plan: Plan,
        guidance: Guidance,
        prompt: Prompt,
        choice: int,
        emit: Callable[[Event], None],
    ) -> None:
        request, room = plan.request, self._prompter.context - len(prompt.tokens)
        if request.sent:
            emit = Unsent(plan, request.sent_of(choice), emit)
        async with asyncio.TaskGroup() as tasks:
            recorder = None
            if request.records:
                trie, open_session = self._context.trie, partial(Session, self._engine, prompt)
                recorder = Recorder(plan, trie, open_session, room, self._calibration, emit)
                tasks.create_task(recorder.run())
            jumps = request.jumps and self._engine.jumps
            session = Session(self._engine, prompt, guidance.exits, jumps)
            try:
                await ChoiceDecoder(
                    self._context, plan, guidance, session, room, choice, emit, recorder
                ).run()
            except ApiError:
                if recorder:  # What was written ahead of the error is still the client's.
                    await session.close()
                    await recorder.drain()
                raise
            finally:  # Before the recorder is awaited, which may need this slot.
                await session.close()


def _is_light(request: Request) -> bool:
    """Whether it is prepared in about the time that the hop to a thread and back would take."""
    if len(request.messages) + len(request.tools) > _LIGHT_PARTS:
        return False
    parts = (request.messages, request.tools, request.answer_schema)
    return len(pickle.dumps(parts)) <= _LIGHT_BYTES and are_compiled(request)


def _unenforced(plan: Plan) -> tuple[Unenforced, ...]:
    return tuple(
        Unenforced(target.tool, skipped.pointer, skipped.keyword)
        for target in filter(None, (*plan.tools, plan.answer))
        for skipped in target.schema.shape.unenforced
    )


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
