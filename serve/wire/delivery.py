"""Waits for the backend on a client's behalf, and never passes off part of a reply as the whole."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from serve import deadlines
from serve.errors import ApiError, server_error
from serve.events import Decided, Event, Failed, Finished, Logprob, Started
from serve.request import Request
from serve.wire.parsing.body import client_left
from serve.wire.rendering.reply import Reply

logger = logging.getLogger(__name__)

KEEP_ALIVE_S = 15.0
_LAST_WORDS_S = 5.0  # The client may have stopped reading.
_QUICK_ENTRIES = 4000
_RENDERER = ThreadPoolExecutor(1, "render")  # More would only fight the event loop.


def as_api_error(error: Exception, request_id: str) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.detail, status=error.status_code)
    logger.error("Request %s failed.", request_id, exc_info=error)
    return server_error("the server failed on this request; its log has the cause")


@asynccontextmanager
async def while_wanted(request: Request, receive: Receive) -> AsyncIterator[None]:
    """Cancels its block if the client leaves or the backend is far past the deadline."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if not patience.expired():
            patience.reschedule(0)

    deadline = request.deadline and request.deadline + deadlines.DELIVERY_S
    patience = asyncio.timeout(deadline and deadline - time.time())
    watcher = asyncio.create_task(watch())
    try:
        async with patience:
            yield
    except Exception as error:
        if not patience.expired():
            raise as_api_error(error, request.id) from None
        if watcher.done():
            raise client_left() from None
        message = "the request ran past this server's time limit"
        raise ApiError(message, code="deadline_exceeded", status=504) from None
    finally:
        watcher.cancel()


async def buffered_response(reply: Reply, batches: AsyncGenerator[list[Event], None]) -> Response:
    async with aclosing(batches):
        events = [event async for batch in batches for event in batch]
    if isinstance(last := events[-1], Failed):
        raise last.error
    return Response(await _rendered(reply.buffered, events), media_type="application/json")


async def _rendered(render: Callable[[list[Event]], str], events: list[Event]) -> str:
    if sum(map(_entries, events)) <= _QUICK_ENTRIES:
        return render(events)
    return await asyncio.wrap_future(_RENDERER.submit(render, events))


def _entries(event: Event) -> int:
    """About how many JSON objects it makes."""
    match event:
        case Logprob():
            return 1 + len(event.top)
        case Decided():
            return 1 + len(event.options) + len(event.unscored) // 16
        case Finished() if event.closure:
            return len(event.closure.repairs)
        case Started():
            return sum(len(p.tokens) // 16 + sum(map(len, p.logprobs)) for p in event.prompts)
    return 1


class EventStream(Response):
    """Closes its source however the response ends, which is what frees the engine's slot."""

    def __init__(
        self,
        request: Request,
        reply: Reply,
        batches: AsyncGenerator[list[Event], None],
        always_events: tuple[type[ApiError], ...] = (),
    ) -> None:
        """An error among `always_events` is sent in the stream even if that has not begun."""
        super().__init__()
        self._always_events = always_events
        self._request = request
        self._reply = reply
        self._batches = batches
        self._begun = False
        self._sending = asyncio.Lock()
        self._last_sent = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        patience = _LAST_WORDS_S
        try:
            async with while_wanted(self._request, receive), aclosing(self._batches):
                await self._forward(send)
                last = self._reply.ending()
            patience = max(patience, (self._request.deadline or 0) - time.time())
        except ApiError as error:
            if not self._begun and not isinstance(error, self._always_events):
                raise  # A refusal can still be an HTTP status.
            last = self._reply.failure(error)
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._send(send, last, more=False)

    async def _forward(self, send: Send) -> None:
        keeping_alive = asyncio.create_task(self._keep_alive(send))
        try:
            async for batch in self._batches:
                events: list[Event] = [each for each in batch if not isinstance(each, Failed)]
                async with self._sending:
                    await self._send(send, await _rendered(self._render, events))
                if isinstance(last := batch[-1], Failed):
                    raise last.error
        finally:
            keeping_alive.cancel()

    def _render(self, events: list[Event]) -> str:
        if events and isinstance(started := events[0], Started):
            return self._reply.opening(started) + self._reply.progress(events[1:])
        return self._reply.progress(events)

    async def _keep_alive(self, send: Send) -> None:
        """It runs from the start, since a request may wait in a queue or for a new replica."""
        with suppress(OSError):  # The client has left, which ends the stream too.
            while True:
                await asyncio.sleep(self._last_sent + KEEP_ALIVE_S - time.monotonic())
                async with self._sending:
                    if time.monotonic() >= self._last_sent + KEEP_ALIVE_S:
                        self._last_sent = time.monotonic()
                        await self._send(send, self._reply.keep_alive())

    async def _send(self, send: Send, text: str, more: bool = True) -> None:
        if more and not text:
            return
        if not self._begun:
            headers = [
                (b"content-type", b"text/event-stream; charset=utf-8"),
                (b"cache-control", b"no-cache"),
            ]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            self._begun = True
        await send({"type": "http.response.body", "body": text.encode(), "more_body": more})
        self._last_sent = time.monotonic()
