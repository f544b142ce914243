"""Answers a request for an automaton from the store, or by compiling it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from grammar_service.automata import Automata
from grammar_service.entry import Entry, automaton_key
from grammar_service.store import Store, StoreError
from grammar_service.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

ENTRY_TTL_S = 7 * 24 * 3600


class GrammarService:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._automata: dict[str, Automata] = {}
        self._in_flight: dict[str, asyncio.Task[Entry]] = {}

    async def automaton(
        self, ebnf: str, fingerprint: str, vocabulary: Vocabulary | None = None
    ) -> Entry | None:
        """None asks the caller to call again with the vocabulary, which is too large to
        send every time."""
        if fingerprint not in self._automata:
            if vocabulary is None:
                return None
            self._automata[fingerprint] = await asyncio.to_thread(Automata, vocabulary)
        key = automaton_key(ebnf, fingerprint)
        if key not in self._in_flight:
            task = asyncio.create_task(self._find_or_compile(key, ebnf, fingerprint))
            task.add_done_callback(lambda _: self._in_flight.pop(key))
            self._in_flight[key] = task
        return await asyncio.shield(self._in_flight[key])

    async def _find_or_compile(self, key: str, ebnf: str, fingerprint: str) -> Entry:
        with _store_optional():
            stored = await self._store.get(key)
            if stored and (entry := Entry.unpack(key, stored)):
                return entry
        entry = await asyncio.to_thread(self._automata[fingerprint].compile, ebnf)
        with _store_optional():
            await self._store.put(key, entry.pack(), ENTRY_TTL_S)
        return entry


@contextmanager
def _store_optional() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        logger.warning("Carrying on without the grammar store. %s", error)
