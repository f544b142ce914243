"""The ingress's side: its calls to one replica, and what it knows of that replica's load."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, Literal

from serve.deploy.rpc.channel import Channel
from serve.deploy.rpc.messages import Backlog, Call, Cancel, Method, Update
from serve.request import Request

Ending = Literal["ended", "declined", "lost"]


class Response:
    """The output of one call. A slow reader gets fewer and longer batches."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.cancel = cancel
        self.ending: Ending | None = None
        self._unread: list[Any] = []
        self._arrived = asyncio.Event()

    async def read(self) -> list[Any]:
        """Empty once there is no more."""
        if not (self._unread or self.ending):
            self._arrived.clear()
            await self._arrived.wait()
        batch, self._unread = self._unread, []
        return batch

    def feed(self, batch: list[Any]) -> None:
        self._unread += batch
        self._arrived.set()

    def end(self, ending: Ending) -> None:
        self.ending = ending
        self._arrived.set()


class RpcClient:
    def __init__(self, channel: Channel, max_running: int, on_change: Callable[[], None]) -> None:
        """`on_change` is called whenever the replica may have room."""
        self._channel = channel
        self._max_running = max_running
        self._on_change = on_change
        self._numbers = itertools.count()
        self._responses: dict[int, Response] = {}
        self._others = 0
        self._waiting = False
        self.accepting = True
        self.context: int | None = None

    @property
    def running(self) -> int:
        """This ingress's calls."""
        return len(self._responses)

    @property
    def load(self) -> int:
        return self._others + len(self._responses)

    @property
    def has_room(self) -> bool:
        return self.load < self._max_running

    def call(self, method: Method, request: Request) -> Response:
        number = next(self._numbers)
        self._channel.send(Call(number, method, request, self._max_running))
        response = self._responses[number] = Response(lambda: self._cancel(number))
        return response

    def report_backlog(self, waiting: bool) -> None:
        if waiting != self._waiting:
            self._waiting = waiting
            self._channel.send(Backlog(waiting))

    async def run(self) -> None:
        """Until the replica is lost, or has drained."""
        try:
            async for update in self._channel:
                self._take(update)
                self._changed()
        finally:
            self.accepting = False
            self._channel.close()
            while self._responses:
                self._responses.popitem()[1].end("lost")

    def _take(self, update: Update) -> None:
        self._others, self.accepting = update.others, not update.draining
        self.context = update.context
        for number, batch in update.output.items():
            if response := self._responses.get(number):  # Or else it was cancelled meanwhile.
                response.feed(batch)
        self._end(update.ended, "ended")
        self._end(update.declined, "declined")

    def _end(self, numbers: list[int], ending: Ending) -> None:
        for number in numbers:
            if response := self._responses.pop(number, None):
                response.end(ending)

    def _cancel(self, number: int) -> None:
        if self._responses.pop(number, None):
            self._channel.send(Cancel(number))
            self._changed()

    def _changed(self) -> None:
        if not (self.accepting or self._responses):
            self._channel.close()
        self._on_change()
