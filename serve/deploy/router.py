"""Gives each request for one model to a replica, or queues it until one has room."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from typing import Any, NamedTuple, Protocol

from serve.deploy.affinity import conversation_key, preferred_replica
from serve.deploy.failover import QueueFullError, ReplicaLostError
from serve.deploy.rpc.channel import Address, connect
from serve.deploy.rpc.client import Response, RpcClient
from serve.deploy.rpc.messages import Method
from serve.errors import ApiError, server_error
from serve.events import Event
from serve.request import Request

logger = logging.getLogger("ray.serve")

_POLL_S = 0.1
_RECONNECT_S = 1.0


class Discovery(Protocol):
    @property
    def has_failed(self) -> bool:
        """Whether the replicas could not start, and no more will be tried."""

    def running(self) -> Collection[str]: ...

    async def address(self, replica: str) -> Address: ...

    def report_load(self, queued: int, running: Mapping[str, int]) -> None: ...


class _Queued(NamedTuple):
    method: Method
    request: Request
    sent: asyncio.Future[Response]


class Router:
    def __init__(self, discovery: Discovery, max_running: int, max_queued: int) -> None:
        self._discovery = discovery
        self._max_running = max_running
        self._max_queued = max_queued
        self._queue: deque[_Queued] = deque()
        self._clients: dict[str, RpcClient] = {}
        self._connections: dict[str, asyncio.Task[None]] = {}
        self._running: Collection[str] = ()
        self._following = asyncio.create_task(self._follow_replicas())

    def stream(self, request: Request, buffered: bool) -> AsyncGenerator[list[Event], None]:
        return self._output("complete" if buffered else "stream", request)

    async def call(self, method: Method, request: Request) -> Any:
        async with aclosing(self._output(method, request)) as batches:
            async for (answer,) in batches:
                return answer
        raise server_error("the replica failed on this request; its log has the cause")

    @property
    def has_replica(self) -> bool:
        """A replica that is full, or too busy to answer, is alive."""
        return bool(self._accepting())

    @property
    def context(self) -> int | None:
        """The least, since replicas may differ while they are being replaced."""
        return min(filter(None, (each.context for each in self._clients.values())), default=None)

    def close(self) -> None:
        for task in (self._following, *self._connections.values()):
            task.cancel()

    async def _output(self, method: Method, request: Request) -> AsyncGenerator[list[Any], None]:
        if self._discovery.has_failed:
            message = "the model's replicas failed to start; the server's log has the cause"
            raise ApiError(message, code="unavailable", status=503)
        if len(self._queue) >= self._max_queued:
            raise QueueFullError
        ending = None
        while ending != "ended":
            response = await self._send(method, request, ahead=ending == "declined")
            try:
                while batch := await response.read():
                    yield batch
            finally:
                response.cancel()
            if (ending := response.ending) == "lost":
                raise ReplicaLostError

    async def _send(self, method: Method, request: Request, ahead: bool) -> Response:
        queued = _Queued(method, request, asyncio.Future())
        (self._queue.appendleft if ahead else self._queue.append)(queued)
        self._dispatch()
        try:
            return await queued.sent
        except asyncio.CancelledError:
            if queued.sent.cancelled():
                self._queue = deque(each for each in self._queue if each is not queued)
            elif not queued.sent.exception():
                queued.sent.result().cancel()
            raise

    def _dispatch(self) -> None:
        while self._queue and (client := self._choose(self._queue[0].request)):
            method, request, sent = self._queue.popleft()
            try:
                if not sent.cancelled():
                    sent.set_result(client.call(method, request))
            except Exception as error:  # A request that cannot be pickled fails alone.
                sent.set_exception(error)
        for client in self._clients.values():
            client.report_backlog(bool(self._queue))

    def _choose(self, request: Request) -> RpcClient | None:
        """The conversation's own replica, or else the least loaded that has room."""
        clients = self._accepting()
        free = [client for client in clients.values() if client.has_room]
        if len(free) > 1:
            loads = {name: client.load for name, client in clients.items()}
            preferred = clients[preferred_replica(conversation_key(request), loads)]
            if preferred.has_room:
                return preferred
        return min(free, key=lambda client: client.load, default=None)

    def _accepting(self) -> dict[str, RpcClient]:
        clients = self._clients.items()
        return {name: each for name, each in clients if each.accepting and name in self._running}

    async def _follow_replicas(self) -> None:
        while True:
            self._running = self._discovery.running()
            for name in self._running:
                if name not in self._connections:
                    self._connections[name] = asyncio.create_task(self._connect(name))
            self._dispatch()
            running = {name: client.running for name, client in self._clients.items()}
            self._discovery.report_load(len(self._queue), running)
            await asyncio.sleep(_POLL_S)

    async def _connect(self, name: str) -> None:
        """Lasts as long as the connection, which outlives the replica's listing while it drains."""
        try:
            channel = await connect(await self._discovery.address(name))
            self._clients[name] = RpcClient(channel, self._max_running, self._dispatch)
            await self._clients[name].run()
        except Exception as error:
            logger.warning("Replica %s cannot be reached: %r", name, error)
        finally:
            self._clients.pop(name, None)
        await asyncio.sleep(_RECONNECT_S)
        del self._connections[name]
