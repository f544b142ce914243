"""Answers a request for an automaton from the store, or by compiling it once for the fleet."""

import asyncio
import time

from cachetools import TTLCache

from grammar_service import metrics
from grammar_service.entry import Entry, automaton_key
from grammar_service.flights import Flights
from grammar_service.shared import FAILURE_TTL_S, SharedCache
from grammar_service.store import Store
from grammar_service.vocabulary import Vocabulary
from grammar_service.workers import Caps, CompileError, CompilePool

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.005, 0.1


class GrammarService:
    def __init__(self, store: Store, meter: metrics.Meter, caps: Caps) -> None:
        self._shared = SharedCache(store, meter)
        self._meter = meter
        self._pool = CompilePool(caps)
        self._vocabularies: dict[str, Vocabulary] = {}
        self._flights: Flights[Entry] = Flights()
        self._failures: TTLCache[str, str] = TTLCache(4096, FAILURE_TTL_S)

    async def automaton(
        self, ebnf: str, fingerprint: str, vocabulary: Vocabulary | None = None
    ) -> Entry | None:
        """None asks for the vocabulary, which is too large to send with every call."""
        key = automaton_key(ebnf, fingerprint)
        if vocabulary:
            self._vocabularies.setdefault(fingerprint, vocabulary)
        if key not in self._flights and (entry := await self._shared.entry(key)):
            self._meter(metrics.STORE_HITS, 1)
            return entry
        if (known := self._vocabularies.get(fingerprint)) is None:
            return None
        if key in self._flights:
            self._meter(metrics.IN_FLIGHT_HITS, 1)
        return await self._flights.join(key, lambda: self._produce(key, ebnf, known))

    async def start(self) -> None:
        """Starts the workers, which would otherwise hold up the first compile by seconds."""
        await self._pool.start()

    def close(self) -> None:
        self._pool.close()

    async def _produce(self, key: str, ebnf: str, vocabulary: Vocabulary) -> Entry:
        pause = _FIRST_POLL_S
        while True:
            async with self._shared.lease(key) as held:
                # Looked up under the lease, since its last holder may only just have finished.
                if entry := await self._shared.entry(key):
                    self._meter(metrics.IN_FLIGHT_HITS, 1)
                    return entry
                if reason := self._failures.get(key) or await self._shared.failure(key):
                    raise CompileError(reason)
                if held:
                    return await self._compile(key, ebnf, vocabulary)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _SLOWEST_POLL_S)

    async def _compile(self, key: str, ebnf: str, vocabulary: Vocabulary) -> Entry:
        self._meter(metrics.COMPILES, 1)
        started = time.monotonic()
        try:
            entry = await self._pool.compile(ebnf, vocabulary)
        except CompileError as error:
            self._meter(metrics.FAILURES, 1)
            self._failures[key] = error.reason
            await self._shared.put_failure(key, error.reason)
            raise
        self._meter(metrics.COMPILE_TIME, time.monotonic() - started)
        await self._shared.put_entry(entry)
        return entry
