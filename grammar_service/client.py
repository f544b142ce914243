"""A replica's side of the grammar service."""

import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache

from cachetools import LRUCache

from grammar_service import metrics
from grammar_service.entry import Entry, automaton_key
from grammar_service.flights import Flights
from grammar_service.vocabulary import Vocabulary
from grammar_service.workers import CompileError

logger = logging.getLogger(__name__)

AskService = Callable[[str, str, Vocabulary | None], Awaitable[Entry | None]]

CACHE_BYTES = 64 * 2**20
_KEYS_KEPT = 1024


class GrammarClient:
    def __init__(self, ask: AskService, vocabulary: Vocabulary, meter: metrics.Meter) -> None:
        self._ask = ask
        self.vocabulary = vocabulary
        self.meter = meter
        self._cache: LRUCache[str, Entry] = LRUCache(CACHE_BYTES, lambda e: len(e.payload))
        # Hashing a long grammar takes longer than the rest of a lookup.
        self._key = lru_cache(_KEYS_KEPT)(self._find_key)
        self._flights: Flights[Entry] = Flights()

    def cached(self, ebnf: str) -> Entry | None:
        return self._cache.get(self._key(ebnf))

    async def fetch(self, ebnf: str) -> Entry:
        key = self._key(ebnf)
        return self._cache.get(key) or await self._flights.join(key, lambda: self._download(ebnf))

    async def _download(self, ebnf: str) -> Entry:
        try:
            entry = await self._request(ebnf)
        except CompileError:
            raise
        except Exception:
            logger.exception("A grammar service replica failed; asking again.")
            entry = await self._request(ebnf)
        if len(entry.payload) <= CACHE_BYTES:
            self._cache[entry.key] = entry
        return entry

    async def _request(self, ebnf: str) -> Entry:
        fingerprint = self.vocabulary.fingerprint
        entry = await self._ask(ebnf, fingerprint, None)
        entry = entry or await self._ask(ebnf, fingerprint, self.vocabulary)
        assert entry is not None
        return entry

    def _find_key(self, ebnf: str) -> str:
        return automaton_key(ebnf, self.vocabulary.fingerprint)
