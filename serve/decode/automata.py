"""Gets automata to the decoder, so that it waits for them as little as it can."""

import asyncio
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from grammar_service import metrics
from grammar_service.automata import Automata
from grammar_service.client import GrammarClient
from grammar_service.entry import Entry, in_syntax
from grammar_service.flights import mark_seen
from grammar_service.workers import CompileError
from serve.decode.plan import Target
from serve.errors import ApiError
from serve.request import TextGrammar
from serve.schemas import blame

_LARGE_BYTES = 2**22
_ORDER_OUTLIVES_S = 10.0


class TargetAutomata:
    def __init__(self, grammars: GrammarClient) -> None:
        self._grammars = grammars
        # Apart from the threads that read prompts, and large schemas apart from the rest.
        self._small, self._large = (ThreadPoolExecutor(1, "grammar") for _ in range(2))

    async def fetch(self, target: Target) -> Entry:
        if (ebnf := target.known_ebnf) is None:
            thread = self._large if target.schema.size > _LARGE_BYTES else self._small
            ebnf = await asyncio.wrap_future(thread.submit(target.write_ebnf))
        try:
            return await self._grammars.fetch(ebnf)
        except CompileError as error:
            problem = f"the schema's automaton could not be compiled: {error.reason}; simplify it"
            raise blame(target.tool, problem, "grammar_compile_failed") from None

    async def fetch_grammar(self, grammar: TextGrammar) -> Entry:
        try:
            return await self._grammars.fetch(in_syntax(*grammar))
        except CompileError as error:
            message = f"structured_outputs could not be compiled: {error.reason}"
            raise ApiError(message, "structured_outputs", "grammar_compile_failed") from None

    async def accepts(self, entry: Entry, text: bytes) -> bool:
        judging = self._large.submit(lambda: self._loader.accepts(entry, text))
        return await asyncio.wrap_future(judging)

    async def prefetch(self, targets: Iterable[Target]) -> None:
        """One at a time, so that the tool that the model picks waits behind one at most."""
        for target in targets:
            with suppress(Exception):  # Whoever needs this automaton will meet the error again.
                await self.fetch(target)

    def order(self, target: Target) -> asyncio.Future[Entry]:
        """Done already if this replica has the automaton. It outlives the reply for a while."""
        if entry := self._cached(target):
            self._grammars.meter(metrics.REPLICA_HITS, 1)
            cached: asyncio.Future[Entry] = asyncio.Future()
            cached.set_result(entry)
            return cached
        fetching = asyncio.create_task(self.fetch(target))
        fetching.add_done_callback(mark_seen)
        if choice := asyncio.current_task():
            later = choice.get_loop().call_later
            choice.add_done_callback(
                lambda _: fetching.done() or later(_ORDER_OUTLIVES_S, fetching.cancel)
            )
        return fetching

    def cached(self, targets: Iterable[Target]) -> dict[str | None, Entry]:
        """Those that this replica has, by tool."""
        return {target.tool: entry for target in targets if (entry := self._cached(target))}

    async def wait(self, order: asyncio.Future[Entry]) -> None:
        started = time.monotonic()
        await order
        self._grammars.meter(metrics.WAIT_TIME, time.monotonic() - started)

    @cached_property
    def _loader(self) -> Automata:
        return Automata(self._grammars.vocabulary)

    def _cached(self, target: Target) -> Entry | None:
        return self._grammars.cached(ebnf) if (ebnf := target.known_ebnf) else None
