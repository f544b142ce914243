"""The replica's side: admits the calls of every ingress, runs them, and sends their output."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from serve.deploy.rpc.channel import Address, Channel, listen
from serve.deploy.rpc.messages import Backlog, Call, Cancel, Method, Update
from serve.deploy.rpc.pacing import Pacer
from serve.request import Request

logger = logging.getLogger("ray.serve")

Emit = Callable[[Any], None]
Handler = Callable[[Method, Request, Emit], Awaitable[None]]

_FAREWELL_S = 15


class RpcServer:
    def __init__(self, handler: Handler, context: int) -> None:
        self.handler = handler
        self.context = context
        self.peers: set[_Peer] = set()
        self.draining = False

    async def start(self, host: str) -> Address:
        self._listener, address = await listen(host, self._serve)
        return address

    async def drain(self) -> None:
        """Takes no more calls, and waits until those under way have been delivered."""
        self.draining = True
        self._listener.close()
        for peer in self.peers:
            peer.update({}, [])
        if running := [task for peer in self.peers for task in peer.running.values()]:
            await asyncio.wait(running)
        if self.peers:  # Each hangs up once it has read the last end.
            await asyncio.wait([peer.gone for peer in self.peers], timeout=_FAREWELL_S)

    def close(self) -> None:
        """The ingresses take their calls elsewhere."""
        self._listener.close()
        for peer in self.peers:
            peer.channel.close()

    def load_changed(self, by: "_Peer") -> None:
        for peer in self.peers:
            if peer is not by:
                peer.pacer.tick_soon()

    async def _serve(self, channel: Channel) -> None:
        peer = _Peer(self, channel)
        self.peers.add(peer)
        try:
            await peer.serve()
        finally:
            self.peers.remove(peer)
            self.load_changed(peer)


class _Peer:
    """One ingress."""

    def __init__(self, server: RpcServer, channel: Channel) -> None:
        self._server = server
        self.channel = channel
        self.pacer = Pacer(self.update)
        self.running: dict[int, asyncio.Task[None]] = {}
        self.waiting = False
        self.gone: asyncio.Future[None] = asyncio.Future()

    async def serve(self) -> None:
        self.update({}, [])
        try:
            async for message in self.channel:
                match message:
                    case Call():
                        self._admit(message)
                    case Cancel():
                        self._cancel(message.number)
                    case Backlog():
                        self.waiting = message.waiting
                self._server.load_changed(self)
        finally:
            for number in list(self.running):
                self._cancel(number)
            self.gone.set_result(None)

    def update(
        self, output: dict[int, list[Any]], ended: list[int], declined: Sequence[int] = ()
    ) -> None:
        state = (self._others, self._server.draining, self._server.context)
        self.channel.send(Update(output, ended, list(declined), *state))

    @property
    def _others(self) -> int:
        """A place is kept for each ingress that waits and holds fewer. Otherwise one with a long
        queue would refill every place that it frees, before the rest had heard of it."""
        return sum(
            len(peer.running) + (peer.waiting and len(peer.running) < len(self.running))
            for peer in self._server.peers
            if peer is not self
        )

    def _admit(self, call: Call) -> None:
        if self._server.draining or self._others + len(self.running) >= call.max_running:
            self.update({}, [], declined=[call.number])
        else:
            self.pacer.open(call.number, streamed=call.method == "stream")
            self.running[call.number] = asyncio.create_task(self._run(call))

    def _cancel(self, number: int) -> None:
        if task := self.running.pop(number, None):
            task.cancel()
            self.pacer.discard(number)

    async def _run(self, call: Call) -> None:
        def emit(output: Any) -> None:
            if call.number in self.running:  # Or else it was cancelled, and is winding up.
                self.pacer.put(call.number, output)

        try:
            await self._server.handler(call.method, call.request, emit)
        except Exception:
            logger.exception("Request %s failed.", call.request.id)
        finally:
            if self.running.pop(call.number, None):
                self.pacer.end(call.number)
                self._server.load_changed(self)
