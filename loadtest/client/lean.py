"""A closed loop that costs little CPU, for servers that share their cores with the benchmark.

One thread gathers each reply's bytes. They are parsed only once the clock has stopped.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
import httpx

from loadtest.client.endpoint import Endpoint
from loadtest.client.reply import Json, Reply


@dataclass
class _Exchange:
    request: httpx.Request
    response: httpx.Response | None = None
    error: str | None = None
    seconds: float = 0.0


def lean_loop(
    endpoint: Endpoint, bodies: Sequence[Json], clients: int
) -> tuple[list[Reply], float]:
    """Each body's reply, of whose times only `seconds` holds; and the seconds that all took."""
    exchanges = [_Exchange(endpoint.request(body)) for body in bodies]
    seconds = asyncio.run(_send_all(endpoint, exchanges, clients))
    return [_reply(endpoint, exchange) for exchange in exchanges], seconds


def lean_session(endpoint: Endpoint, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientSession:
    """For JSON bodies, with the endpoint's credentials and any number of connections."""
    headers = endpoint.request({}).headers
    kept = {name: headers[name] for name in ("content-type", "authorization") if name in headers}
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(headers=kept, connector=connector, timeout=timeout)


async def _send_all(endpoint: Endpoint, exchanges: Sequence[_Exchange], clients: int) -> float:
    waiting = iter(exchanges)

    async def client() -> None:
        for exchange in waiting:
            await _send(session, exchange)
            if exchange.error:  # Or a server that hangs would cost a timeout for every request.
                return

    async with lean_session(endpoint, aiohttp.ClientTimeout(total=endpoint.timeout)) as session:
        began = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        return time.perf_counter() - began


async def _send(session: aiohttp.ClientSession, exchange: _Exchange) -> None:
    request = exchange.request
    began = time.perf_counter()
    try:
        async with session.post(
            str(request.url), data=request.content, headers=request.headers, allow_redirects=False
        ) as response:
            kind = {"content-type": response.content_type}
            content = await response.read()
        exchange.response = httpx.Response(response.status, headers=kind, content=content)
    except TimeoutError:
        exchange.error = f"no whole reply within {session.timeout.total:g} s"
    except (aiohttp.ClientError, ValueError) as error:
        exchange.error = f"{type(error).__name__}: {error}"
    exchange.seconds = time.perf_counter() - began


def _reply(endpoint: Endpoint, exchange: _Exchange) -> Reply:
    if response := exchange.response:
        reply = endpoint.read(lambda: response)
    else:
        reply = Reply(error=exchange.error or "it was not sent, since others had failed")
    reply.seconds = exchange.seconds
    return reply
