"""When a replica's output leaves it. Waits are made endless or nothing, so none is timed."""

import asyncio

import pytest

from serve.deploy.rpc import pacing
from serve.events import Started, Text

START, A, B, C = Started(7), Text(0, "a"), Text(0, "b"), Text(0, "c")


class Paced(pacing.Pacer):
    def __init__(self, **streamed):
        self.messages = asyncio.Queue()
        super().__init__(lambda output, ended: self.messages.put_nowait((output, ended)))
        for call, streams in streamed.items():
            self.open(call, streams)

    async def after(self, **events):
        """The messages that follow these events."""
        for call, event in events.items():
            self.put(call, event)
        await asyncio.sleep(0.05)
        return [self.messages.get_nowait() for _ in range(self.messages.qsize())]


@pytest.fixture
def wait(monkeypatch):
    def set_waits(rest, linger):
        for name in "REST_S", "LONGEST_REST_S":
            monkeypatch.setattr(pacing, name, rest)
        for name in "LINGER_PER_CALL_S", "LONGEST_LINGER_S":
            monkeypatch.setattr(pacing, name, linger)

    return set_waits


async def test_a_lone_replys_start_first_output_and_end_go_at_once(wait):
    wait(rest=3600, linger=3600)
    pacer = Paced(x=True)
    assert await pacer.after(x=START) == [({"x": [START]}, [])]
    assert await pacer.after(x=A) == [({"x": [A]}, [])]
    assert await pacer.after(x=B) == await pacer.after(x=C) == []
    pacer.end("x")
    assert await pacer.after() == [({"x": [B, C]}, ["x"])]


async def test_beside_others_they_linger_until_any_message_leaves(wait):
    wait(rest=3600, linger=3600)
    pacer = Paced(x=True, y=True)
    assert await pacer.after(x=START, y=START) == await pacer.after(x=A) == []
    pacer.end("y")
    assert await pacer.after() == [({"x": [START, A], "y": [START]}, ["y"])]


async def test_a_tick_takes_every_stream_and_no_buffered_reply(wait):
    wait(rest=0, linger=0)
    pacer = Paced(x=True, y=True, z=False)
    assert await pacer.after(x=A, y=A, z=A) == [({"x": [A], "y": [A], "z": [A]}, [])]
    assert await pacer.after(x=B, y=B, z=B) == [({"x": [B], "y": [B]}, [])]
    pacer.end("z")
    assert await pacer.after() == [({"z": [B]}, ["z"])]
