"""Where entries are kept: Redis for a fleet, or one SQLite file for a single machine."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Protocol

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

_TIMEOUT_S = 0.5


class StoreError(Exception):
    """The store did not answer. Callers carry on without it."""


class Store(Protocol):
    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes, ttl_s: float) -> None: ...


class RedisStore:
    _PREFIX = "callseal:"

    def __init__(self, url: str) -> None:
        self._redis = redis.asyncio.Redis.from_url(
            url,
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            retry=Retry(NoBackoff(), 1),
        )

    async def get(self, key: str) -> bytes | None:
        value = await self._run("GET", self._PREFIX + key)
        return value if isinstance(value, bytes) else None

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        await self._run("SET", self._PREFIX + key, value, "PX", round(ttl_s * 1000))

    async def _run(self, *command: str | bytes | int) -> object:
        try:
            return await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except (redis.RedisError, OSError) as error:
            raise StoreError(f"Redis: {error}") from error


class EmbeddedStore:
    _SCHEMA = """
        CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, expires REAL, value BLOB);
        CREATE INDEX IF NOT EXISTS entries_by_expiry ON entries (expires);
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / "grammars-v1.sqlite"

    async def get(self, key: str) -> bytes | None:
        rows = await self._run(
            "SELECT value FROM entries WHERE key = ? AND expires > ?", key, time.time()
        )
        return rows[0][0] if rows else None

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        await self._run("DELETE FROM entries WHERE expires <= ?", time.time())
        await self._run("REPLACE INTO entries VALUES (?, ?, ?)", key, time.time() + ttl_s, value)

    async def _run(self, statement: str, *values: str | bytes | float) -> list[tuple[bytes]]:
        def transact() -> list[tuple[bytes]]:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=_TIMEOUT_S)) as database, database:
                database.execute("PRAGMA synchronous = OFF")  # Entries can be rebuilt.
                database.executescript(self._SCHEMA)
                return database.execute(statement, values).fetchall()

        try:
            return await asyncio.to_thread(transact)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._path}: {error}") from error
