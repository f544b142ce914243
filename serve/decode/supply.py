"""Gets automata to the decode loop, so that it waits for them as little as it can."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from grammar_service import metrics
from grammar_service.client import GrammarClient
from grammar_service.entry import Entry
from grammar_service.workers import CompileError
from serve.decode.plan import Target
from serve.schemas import blame


class AutomatonSupply:
    def __init__(self, grammars: GrammarClient) -> None:
        self._grammars = grammars

    async def fetch(self, target: Target) -> Entry:
        ebnf = target.known_ebnf or await asyncio.to_thread(target.write_ebnf)
        try:
            return await self._grammars.fetch(ebnf)
        except CompileError as error:
            problem = f"the schema's automaton could not be compiled: {error.reason}; simplify it"
            raise blame(target.tool, problem, "grammar_compile_failed") from None

    async def prefetch(self, targets: Iterable[Target]) -> None:
        """One at a time, so that the tool that the model picks waits behind one at most."""
        for target in targets:
            with suppress(Exception):  # Whoever needs this automaton will meet the error again.
                await self.fetch(target)

    async def wait_for(self, target: Target, meanwhile: Callable[[], Awaitable[None]]) -> Entry:
        """`meanwhile` is work worth doing only if there is a wait."""
        if target.known_ebnf and (entry := self._grammars.cached(target.known_ebnf)):
            self._grammars.meter(metrics.REPLICA_HITS, 1)
            return entry

        async def timed_fetch() -> Entry:
            started = time.monotonic()
            entry = await self.fetch(target)
            self._grammars.meter(metrics.WAIT_TIME, time.monotonic() - started)
            return entry

        fetching = asyncio.create_task(timed_fetch())
        try:
            await meanwhile()
            return await fetching
        finally:
            fetching.cancel()
