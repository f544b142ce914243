"""A replica's side of the grammar service."""

import logging
import sys
from collections.abc import Awaitable, Callable

from cachetools import LRUCache, cached

from grammar_service import metrics
from grammar_service.entry import Entry, automaton_key
from grammar_service.flights import Flights
from grammar_service.vocabulary import Vocabulary
from grammar_service.workers import CompileError

logger = logging.getLogger(__name__)

AskService = Callable[[str, str, Vocabulary | None], Awaitable[Entry | None]]

CACHE_BYTES = 64 * 2**20
_KEYED_BYTES = 16 * 2**20
_ENTRY_BYTES = 512


class GrammarClient:
    def __init__(self, ask: AskService, vocabulary: Vocabulary, meter: metrics.Meter) -> None:
        self._ask = ask
        self.vocabulary = vocabulary
        self.meter = meter
        self._cache: LRUCache[str, Entry] = LRUCache(CACHE_BYTES, _size)
        # Hashing a long grammar takes longer than the rest of a lookup.
        keys: LRUCache[str, tuple[str, int]] = LRUCache(_KEYED_BYTES, lambda known: known[1])
        self._keyed = cached(keys, key=str)(self._find_key)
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
        if _size(entry) <= CACHE_BYTES:
            self._cache[entry.key] = entry
        return entry

    async def _request(self, ebnf: str) -> Entry:
        fingerprint = self.vocabulary.fingerprint
        entry = await self._ask(ebnf, fingerprint, None)
        entry = entry or await self._ask(ebnf, fingerprint, self.vocabulary)
        assert entry is not None
        return entry

    def _key(self, ebnf: str) -> str:
        return self._keyed(ebnf)[0]

    def _find_key(self, ebnf: str) -> tuple[str, int]:
        """With what the cache holds for it, which includes the grammar."""
        return automaton_key(ebnf, self.vocabulary.fingerprint), sys.getsizeof(ebnf) + _ENTRY_BYTES


def _size(entry: Entry) -> int:
    return len(entry.payload) + _ENTRY_BYTES
