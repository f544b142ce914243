"""Local mode's socket, which outlives the ingresses that accept on it."""

import asyncio

import httpx
import pytest
from starlette.responses import PlainTextResponse

from serve.deploy.listener import HttpServer, shared_listener, take_over
from serve.errors import StartupError


def test_the_port_is_held_and_only_its_owner_can_be_handed_it():
    with shared_listener("127.0.0.1", 0) as listener:
        assert listener.handover.parent.stat().st_mode & 0o077 == 0
        with (
            pytest.raises(StartupError, match="change --host or --port"),
            shared_listener(*listener.http.getsockname()),
        ):
            pass


async def test_a_draining_server_ends_its_request_and_a_later_one_waits_for_the_next():
    entered, released = asyncio.Event(), asyncio.Event()

    async def slow(scope, receive, send):
        entered.set()
        await released.wait()
        await PlainTextResponse("old")(scope, receive, send)

    with shared_listener("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.http.getsockname()[1]}"
        async with httpx.AsyncClient(timeout=60) as client:
            old = HttpServer(slow, take_over(listener.handover))
            under_way = asyncio.create_task(client.get(url))
            await entered.wait()
            draining = asyncio.create_task(old.drain())
            assert not (await asyncio.wait([draining], timeout=0.5))[0]
            released.set()
            await draining
            assert (await under_way).text == "old"

            later = asyncio.create_task(client.get(url))
            assert not (await asyncio.wait([later], timeout=0.2))[0]
            new = HttpServer(PlainTextResponse("new"), take_over(listener.handover))
            assert (await later).text == "new"
            await new.drain()
