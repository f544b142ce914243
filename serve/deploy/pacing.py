"""Thins out a reply's batches, since each costs a hop to the ingress and another to the proxy."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from serve.events import Event, Started

Batches = AsyncGenerator[list[Event], None]


async def paced(batches: Batches, rest_s: float | None) -> Batches:
    """The start, the first output and the end go at once. Other output waits until `rest_s` after
    the batch before it, or, with None, for the end."""
    held: list[Event] = []
    arrived = asyncio.Event()

    async def gather() -> None:
        try:
            async with aclosing(batches):
                async for batch in batches:
                    held.extend(batch)
                    arrived.set()
        finally:
            arrived.set()

    gathering = asyncio.create_task(gather())
    try:
        while not gathering.done():
            await arrived.wait()
            arrived.clear()
            batch, held = held, []
            if batch:
                yield batch
                if not isinstance(batch[-1], Started):
                    await asyncio.wait([gathering], timeout=rest_s)
        if held:
            yield held
        gathering.result()
    finally:
        gathering.cancel()
