"""Answers one request: renders its prompt, decodes its choices, and emits their events."""

import asyncio
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar, cast

import closer
from grammar_service.client import GrammarClient
from serve.calibration import Calibration
from serve.config import ReasoningPolicy, TruncationPolicy
from serve.decode.attempts import Attempts
from serve.decode.automata import TargetAutomata
from serve.decode.context import DecodeContext
from serve.decode.document import PartialDocument
from serve.decode.echo import echo, tokenized
from serve.decode.engine import Engine
from serve.decode.plan import Plan
from serve.decode.prepare import Prepared, Preparer
from serve.decode.sampling import tolerates_late_masks
from serve.errors import ApiError, server_error
from serve.events import Event, Failed, Started, Tokenized, Unenforced, Warmed
from serve.fibers import in_fiber
from serve.matching.jump import JumpForward
from serve.matching.trie import TokenTrie
from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer
from serve.request import Request
from serve.work import SlowError, Turns, Work

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_LIGHT_PARTS, _LIGHT_BYTES = 8, 4096
_LONG_MESSAGES, _LONG_BYTES = 4000, 2**20
_SHORT_CLOSING_TOKENS = 256
_MOST_PROMPT_LOGPROBS = 2**18
_AT_ONCE = 32  # Sequences of a batch of prompts, so that it leaves slots for other requests.


class Responder:
    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        prompter: Prompter,
        grammars: GrammarClient,
        truncation: TruncationPolicy,
        calibration: Calibration,
        reasoning: ReasoningPolicy,
    ) -> None:
        self._engine = engine
        self._prompter = prompter
        self._turns = Turns()
        trie = TokenTrie(tokenizer.vocabulary)
        jump = JumpForward(tokenizer, trie, prompter.dialect, prompter.thinking)
        context = self._context = DecodeContext(tokenizer, trie, jump, TargetAutomata(grammars))
        self._preparer = Preparer(context, prompter, truncation, reasoning, engine.guesses)
        self._attempts = Attempts(engine, context, self._preparer, calibration)

    async def respond(self, request: Request, emit: Callable[[Event], None]) -> None:
        """Emits each event as it happens. Raises `ApiError` if the reply cannot be ended."""
        work = Work(self._turns, request.work_limit)
        task = asyncio.create_task(self._work(request, work, emit))
        try:
            await asyncio.wait([task])  # If this is cancelled, the work stops ahead of the task.
            if error := task.result():
                raise error
        finally:
            work.stop()
            task.cancel()
            for schema in work.used:
                if schema.is_due_for_weighing(work.spent):
                    self._turns.in_slowest_lane(schema.weigh)

    async def count_tokens(self, request: Request) -> int:
        """The prompt's length, even if the context could not hold it."""
        self._preparer.check_options(request)
        return await self._read(request, partial(self._prompter.count, request))

    async def tokenize(self, request: Request) -> Tokenized:
        def work() -> Tokenized:
            self._preparer.check_options(request)
            tokens, tokenizer = self._prompter.tokenize(request), self._context.tokenizer
            return replace(tokenized(tokens, tokenizer), names=tuple(map(tokenizer.name, tokens)))

        return await self._read(request, work)

    async def warm(self, request: Request) -> list[Warmed | Failed]:
        """Has the request's automata compiled and stored, without running the model."""
        outcomes: list[Warmed | Failed] = []
        work = Work(self._turns, request.work_limit)
        try:
            plan = await work.compile(partial(self._preparer.plan, request))
        except ApiError as error:
            return [Failed(error)]
        finally:
            work.stop()
        automata = self._context.automata
        fetches = {target.tool: partial(automata.fetch, target) for target in plan.targets}
        if request.answer_grammar:
            fetches[None] = partial(automata.fetch_grammar, request.answer_grammar)
        for tool, fetch in fetches.items():
            try:
                outcomes.append(Warmed(tool, len((await fetch()).pack())))
            except ApiError as error:
                outcomes.append(Failed(error))
        return outcomes

    async def _read(self, request: Request, call: Callable[[], _Result]) -> _Result:
        """Works on the prompt in a thread. Long ones queue apart, so that they delay no other."""
        threads = self._turns.long_prompts if _is_long(request) else None
        return await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, call)

    async def _prepare(self, request: Request, work: Work) -> list[Prepared]:
        encoded = cache(partial(self._preparer.encode, request))

        def prepare() -> list[Prepared]:
            return self._preparer.prepare(encoded())

        if_compiled = partial(work.without_compiling, prepare)
        with suppress(SlowError):
            return if_compiled() if _is_light(request) else await self._read(request, if_compiled)
        return await work.compile(prepare)

    async def _work(
        self, request: Request, work: Work, emit: Callable[[Event], None]
    ) -> ApiError | None:
        work.count_from_here()
        error = None
        try:
            prompts = await self._prepare(request, work)
            work.begin_reply()
            plan = prompts[0].plan
            if request.answer_grammar:  # So that a faulty one is refused before a stream begins.
                await self._context.automata.fetch_grammar(request.answer_grammar)
            length = sum(len(each.prompt.tokens) for each in prompts)
            echoed = await in_fiber(partial(self._echo, request, prompts))
            emit(Started(length, _unenforced(plan), echoed))
            at_once = max(_AT_ONCE, request.choices // len(prompts))
            if request.choices > 1 and await in_fiber(partial(_has_long_closings, plan)):
                at_once = 1  # They would only share the CPU, and the first may pass the limit.
            places = asyncio.Semaphore(at_once)

            async def decode(choice: int) -> None:
                async with places:
                    prepared = prompts[choice * len(prompts) // request.choices]
                    await in_fiber(partial(self._attempts.run, prepared, choice, emit))

            async with asyncio.TaskGroup() as tasks:
                # A reply that can go ahead of its automaton orders only the one that it uses.
                ahead = () if tolerates_late_masks(request.sampling) else plan.targets
                warming = tasks.create_task(self._context.automata.prefetch(ahead))
                choices = [
                    tasks.create_task(decode(choice))
                    for choice in range(request.choices)
                    if not request.sent_of(choice).finished
                ]
                await asyncio.gather(*choices, return_exceptions=True)
                warming.cancel()
        except* ApiError as errors:
            error = cast(ApiError, _first(errors))
        except* closer.SchemaError as errors:
            error = ApiError(str(_first(errors)), "tools", "invalid_schema")
        except* Exception:
            logger.exception("Request %s failed.", request.id)
            error = server_error("the replica failed on this request; its log has the cause")
        return error

    async def _echo(self, request: Request, prompts: list[Prepared]) -> tuple[Tokenized, ...]:
        extras, tokenizer = request.extras, self._context.tokenizer
        if request.sent or not (extras.prompt or extras.prompt_logprobs is not None):
            return ()
        if extras.prompt_logprobs is not None:
            entries = (extras.prompt_logprobs + 1) * sum(len(p.prompt.tokens) for p in prompts)
            if entries * request.choices // len(prompts) > _MOST_PROMPT_LOGPROBS:
                message = f"the prompts' logprobs would pass the limit of {_MOST_PROMPT_LOGPROBS:,}"
                raise ApiError(f"{message} entries; send fewer at once", "prompt_logprobs")
        echoes: list[asyncio.Task[Tokenized]] = []
        for start in range(0, len(prompts), _AT_ONCE):
            async with asyncio.TaskGroup() as tasks:
                for each in prompts[start : start + _AT_ONCE]:
                    echoes.append(
                        tasks.create_task(echo(each.prompt, extras, tokenizer, self._engine))
                    )
        return tuple(task.result() for task in echoes)


def _is_light(request: Request) -> bool:
    """Whether it is prepared in about the time that the hop to a thread and back would take."""
    if len(request.messages) + len(request.tools) + len(request.prompts) > _LIGHT_PARTS:
        return False
    if request.images:
        return False
    parts = (
        request.messages,
        request.tools,
        request.answer_schema,
        request.prompts,
        request.sampling,
    )
    return len(pickle.dumps(parts)) <= _LIGHT_BYTES


def _is_long(request: Request) -> bool:
    if len(request.messages) > _LONG_MESSAGES:
        return True
    size = len(pickle.dumps((request.tools, request.answer_schema, request.prompts)))
    for message in request.messages:
        size += len(message.text) + sum(256 + len(call.arguments) for call in message.calls)
    return size > _LONG_BYTES


async def _has_long_closings(plan: Plan) -> bool:
    """Whether the budget is sure to end thousands of bytes before any of its documents does."""
    budget, targets = plan.request.max_tokens, plan.documents
    if budget is None or not (targets and plan.needs_document):
        return False
    tokens = budget + max(plan.allowance, _SHORT_CLOSING_TOKENS)
    return all(PartialDocument(target).needs_over(tokens) for target in targets)


def _unenforced(plan: Plan) -> tuple[Unenforced, ...]:
    return tuple(
        Unenforced(target.tool, skipped.pointer, skipped.keyword)
        for target in filter(None, (*plan.tools, plan.answer))
        for skipped in target.schema.shape.unenforced
    )


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
