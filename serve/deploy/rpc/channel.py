"""A TCP connection that carries pickled messages, between two processes that share a secret."""

import asyncio
import os
import pickle
import secrets
import socket
import ssl
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

_LENGTH = struct.Struct("!Q")
_TOKEN_BYTES = 32
_HANDSHAKE_S = 10
_BUFFER_BYTES = 2**20
# The kernel notices within 15 s that the peer's node is gone, however busy either process is.
_KEEP_ALIVE = {
    socket.TCP_KEEPIDLE: 5,
    socket.TCP_KEEPINTVL: 2,
    socket.TCP_USER_TIMEOUT: 15_000,
}


class Address(NamedTuple):
    """Passed on through Ray, so only those whom Ray trusts can connect."""

    host: str
    port: int
    client_token: bytes
    server_token: bytes


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        connection = writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEP_ALIVE.items():
            connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def send(self, message: Any) -> None:
        """Never waits: `max_running` and the token budgets bound what can pile up."""
        if not self._writer.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._writer.write(_LENGTH.pack(len(data)) + data)

    async def __aiter__(self) -> AsyncIterator[Any]:
        """Ends with the connection, however that ends."""
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
                yield pickle.loads(await self._reader.readexactly(length))

    def close(self) -> None:
        self._writer.close()


async def listen(
    host: str, serve: Callable[[Channel], Awaitable[None]]
) -> tuple[asyncio.Server, Address]:
    client_token, server_token = (secrets.token_bytes(_TOKEN_BYTES) for _ in range(2))

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if await _presents(reader, client_token):
                writer.write(server_token)
                await serve(Channel(reader, writer))
        finally:
            writer.close()

    tls = _tls(ssl.PROTOCOL_TLS_SERVER)
    server = await asyncio.start_server(accept, host, 0, limit=_BUFFER_BYTES, ssl=tls)
    return server, Address(host, server.sockets[0].getsockname()[1], client_token, server_token)


async def connect(address: Address) -> Channel:
    async with asyncio.timeout(_HANDSHAKE_S):
        reader, writer = await asyncio.open_connection(
            address.host, address.port, limit=_BUFFER_BYTES, ssl=_tls(ssl.PROTOCOL_TLS_CLIENT)
        )
    writer.write(address.client_token)
    if not await _presents(reader, address.server_token):
        writer.close()
        raise ConnectionError(f"the handshake with {address.host} port {address.port} failed")
    return Channel(reader, writer)


async def _presents(reader: asyncio.StreamReader, token: bytes) -> bool:
    """Unpickling runs code, so neither side reads a message before this."""
    try:
        async with asyncio.timeout(_HANDSHAKE_S):
            return secrets.compare_digest(await reader.readexactly(len(token)), token)
    except (OSError, asyncio.IncompleteReadError):
        return False


def _tls(side: Any) -> ssl.SSLContext | None:
    """A cluster that encrypts Ray's traffic has ours encrypted with the same certificates."""
    if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
        return None
    context = ssl.SSLContext(side)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(os.environ["RAY_TLS_SERVER_CERT"], os.environ["RAY_TLS_SERVER_KEY"])
    context.load_verify_locations(os.environ["RAY_TLS_CA_CERT"])
    return context
