"""What service replicas share through the store: entries, leases and recent failures.

The store is only ever an optimisation. While it is away, every read misses and every lease is
granted, so each replica works on its own.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from grammar_service import metrics
from grammar_service.entry import Entry
from grammar_service.store import Store, StoreError

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

ENTRY_TTL_S = 7 * 24 * 3600
FAILURE_TTL_S = 60
LEASE_TTL_S = 3.0
REST_S = 2.0
"""How long to leave a store alone after it failed, so that its timeouts are paid rarely."""


class SharedCache:
    def __init__(self, store: Store, meter: metrics.Meter) -> None:
        self._store = store
        self._meter = meter
        self._resting_until = 0.0

    async def entry(self, key: str) -> Entry | None:
        stored = await self._ask(lambda: self._store.get(f"entry:{key}"), None)
        if stored is None:
            return None
        self._meter(metrics.BYTES_READ, len(stored))
        entry = Entry.unpack(key, stored)
        if entry is None:
            self._meter(metrics.BAD_ENTRIES, 1)
        return entry

    async def put_entry(self, entry: Entry) -> None:
        packed = entry.pack()
        if await self._put(f"entry:{entry.key}", packed, ENTRY_TTL_S):
            self._meter(metrics.BYTES_WRITTEN, len(packed))

    async def failure(self, key: str) -> str | None:
        reason = await self._ask(lambda: self._store.get(f"failure:{key}"), None)
        return None if reason is None else reason.decode(errors="replace")

    async def put_failure(self, key: str, reason: str) -> None:
        await self._put(f"failure:{key}", reason.encode(), FAILURE_TTL_S)

    @asynccontextmanager
    async def lease(self, key: str) -> AsyncIterator[bool]:
        """Yields whether we hold it. It is short and renewed, so a dead holder costs little."""
        name = f"lease:{key}"
        if not await self._ask(lambda: self._store.put_new(name, b"", LEASE_TTL_S), True):
            yield False
            return
        renewal = asyncio.create_task(self._renew(name))
        try:
            yield True
        finally:
            renewal.cancel()
            await self._ask(lambda: self._store.delete(name), None)

    async def _renew(self, name: str) -> None:
        while True:
            await asyncio.sleep(LEASE_TTL_S / 3)
            await self._put(name, b"", LEASE_TTL_S)

    async def _put(self, name: str, value: bytes, ttl_s: float) -> bool:
        async def put() -> bool:
            await self._store.put(name, value, ttl_s)
            return True

        return await self._ask(put, False)

    async def _ask(self, operation: Callable[[], Awaitable[Result]], otherwise: Result) -> Result:
        if time.monotonic() < self._resting_until:
            return otherwise
        try:
            return await operation()
        except StoreError as error:
            logger.warning("Carrying on without the grammar store. %s", error)
            self._meter(metrics.STORE_ERRORS, 1)
            self._resting_until = time.monotonic() + REST_S
            return otherwise
