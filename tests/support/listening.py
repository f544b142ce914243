"""Puts the routes on a real socket, for clients that need one and for faults that only one has."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import uvicorn


@asynccontextmanager
async def listening(app):
    config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


class HalfSent:
    """A POST whose body is sent by hand."""

    def __init__(self, reader, writer):
        self._reader = reader
        self.writer = writer

    async def answer(self):
        async with asyncio.timeout(60):
            head = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
            headers = dict(line.split(": ", 1) for line in head[1:] if line)
            body = await self._reader.readexactly(int(headers["content-length"]))
        return int(head[0].split()[1]), json.loads(body)


@asynccontextmanager
async def half_sent(url, path, framing, start=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    writer.write(f"POST {path} HTTP/1.1\r\nHost: callseal\r\n{framing}\r\n\r\n".encode() + start)
    try:
        yield HalfSent(reader, writer)
    finally:
        writer.close()
