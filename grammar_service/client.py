"""A replica's side of the grammar service."""

import asyncio
from collections.abc import Awaitable, Callable

from cachetools import LRUCache

from grammar_service.entry import Entry, automaton_key
from grammar_service.vocabulary import Vocabulary

AskService = Callable[[str, str, Vocabulary | None], Awaitable[Entry | None]]

_CACHE_BYTES = 256 * 2**20


class GrammarClient:
    def __init__(self, ask: AskService, vocabulary: Vocabulary) -> None:
        self._ask = ask
        self._vocabulary = vocabulary
        self._cache: LRUCache[str, Entry] = LRUCache(_CACHE_BYTES, lambda e: len(e.payload))
        self._in_flight: dict[str, asyncio.Task[Entry]] = {}

    def cached(self, ebnf: str) -> Entry | None:
        return self._cache.get(self._key(ebnf))

    async def fetch(self, ebnf: str) -> Entry:
        key = self._key(ebnf)
        if entry := self._cache.get(key):
            return entry
        if key not in self._in_flight:
            task = asyncio.create_task(self._download(ebnf))
            task.add_done_callback(lambda _: self._in_flight.pop(key))
            self._in_flight[key] = task
        return await asyncio.shield(self._in_flight[key])

    async def _download(self, ebnf: str) -> Entry:
        fingerprint = self._vocabulary.fingerprint
        entry = await self._ask(ebnf, fingerprint, None)
        entry = entry or await self._ask(ebnf, fingerprint, self._vocabulary)
        assert entry is not None
        self._cache[entry.key] = entry
        return entry

    def _key(self, ebnf: str) -> str:
        return automaton_key(ebnf, self._vocabulary.fingerprint)
