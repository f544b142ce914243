"""Where entries are kept: Redis for a fleet, or one SQLite file for a single machine."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

logger = logging.getLogger(__name__)

_TIMEOUT_S = 0.5
# The last is a table of another form.
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class StoreError(Exception):
    """The store did not answer. Callers carry on without it."""


class Store(Protocol):
    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes, ttl_s: float) -> None: ...

    async def put_new(self, key: str, value: bytes, ttl_s: float) -> bool:
        """False, and no change, if the key is taken."""
        ...

    async def delete(self, key: str) -> None: ...


class RedisStore:
    _PREFIX = "callseal:"

    def __init__(self, url: str) -> None:
        # In a burst, the ordinary pool fails instead of waiting for a connection.
        pool = redis.asyncio.BlockingConnectionPool.from_url(
            url,
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            retry=Retry(NoBackoff(), 1),
        )
        self._redis = redis.asyncio.Redis(connection_pool=pool)

    async def get(self, key: str) -> bytes | None:
        # MGET, because GET is an error when a foreign program has put another type there.
        (value,) = await self._run("MGET", self._PREFIX + key)
        return value if isinstance(value, bytes) else None

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        await self._run("SET", self._PREFIX + key, value, "PX", round(ttl_s * 1000))

    async def put_new(self, key: str, value: bytes, ttl_s: float) -> bool:
        milliseconds = round(ttl_s * 1000)
        return bool(await self._run("SET", self._PREFIX + key, value, "PX", milliseconds, "NX"))

    async def delete(self, key: str) -> None:
        await self._run("DEL", self._PREFIX + key)

    async def _run(self, *command: str | bytes | int) -> Any:
        try:
            return await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except (redis.RedisError, OSError) as error:
            raise StoreError(f"Redis: {error}") from error


class EmbeddedStore:
    _SCHEMA = """
        PRAGMA synchronous = OFF;  -- Entries have checksums, and can be rebuilt.
        CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, expires REAL, value BLOB);
        CREATE INDEX IF NOT EXISTS entries_by_expiry ON entries (expires);
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / "grammars-v1.sqlite"
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def get(self, key: str) -> bytes | None:
        rows = await self._run("SELECT CAST(value AS BLOB) FROM entries WHERE key = ?", key)
        return rows[0][0] if rows else None

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        await self._run("REPLACE INTO entries VALUES (?, ?, ?)", key, time.time() + ttl_s, value)

    async def put_new(self, key: str, value: bytes, ttl_s: float) -> bool:
        statement = "INSERT OR IGNORE INTO entries VALUES (?, ?, ?) RETURNING key"
        return bool(await self._run(statement, key, time.time() + ttl_s, value))

    async def delete(self, key: str) -> None:
        await self._run("DELETE FROM entries WHERE key = ?", key)

    async def _run(self, statement: str, *values: str | bytes | float) -> list[tuple[bytes]]:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._transact, statement, values))
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._path}: {error}") from error

    def _transact(self, statement: str, values: Sequence[object]) -> list[tuple[bytes]]:
        try:
            return self._execute(statement, values)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
                raise
            logger.warning("Replacing the damaged grammar store %s: %s", self._path, error)
        for suffix in ("", "-journal"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        return self._execute(statement, values)

    def _execute(self, statement: str, values: Sequence[object]) -> list[tuple[bytes]]:
        # Opened each time, so that deleting the file under a running server does no harm.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, timeout=_TIMEOUT_S)) as database, database:
            database.executescript(self._SCHEMA)
            database.execute("DELETE FROM entries WHERE expires <= ?", (time.time(),))
            return database.execute(statement, values).fetchall()
