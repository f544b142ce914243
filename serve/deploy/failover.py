"""Sees a request through: to another replica if its own is lost, and to an end in any case."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Protocol

from serve import deadlines
from serve.deploy.metrics.request_stats import RequestStats
from serve.deploy.rpc.messages import Method
from serve.errors import ApiError, server_error
from serve.events import Event, Failed
from serve.request import Request
from serve.stream_state import StreamState

ATTEMPTS = 3  # Few, because the request itself may be what kills the engines.
_REQUEUE_S = 0.1


class ReplicaLostError(Exception):
    """The replica died, or cannot be reached."""


class QueueFullError(Exception):
    """Every replica is full, and so is the queue."""


class Replicas(Protocol):
    def stream(self, request: Request, buffered: bool) -> AsyncGenerator[list[Event], None]: ...

    async def call(self, method: Method, request: Request) -> Any: ...


async def with_failover(
    replicas: Replicas, stream: StreamState, stats: RequestStats, buffered: bool
) -> AsyncGenerator[list[Event], None]:
    """Ends with `Finished` for every choice, or with `Failed`. A buffered reply is one batch."""
    remainder, backstop, losses = stream.request, _backstop(stream.request), 0
    error: ApiError | None = None
    while True:
        held: list[Event] = []
        try:
            async with aclosing(replicas.stream(remainder, buffered)) as batches:
                while batch := await _next(batches, backstop):
                    stats.observe(batch)
                    batch = stream.take(batch)
                    if buffered:
                        held += batch
                    elif batch:
                        yield batch
            if not stream.has_ended:
                raise server_error("the reply broke off before its end; the log has the cause")
            break
        except QueueFullError:
            if not losses:
                error = _overloaded()
                break
            await asyncio.sleep(_REQUEUE_S)  # It was admitted once, so it is not turned away.
        except ReplicaLostError:
            if stream.has_ended:
                break
            losses += 1
            if buffered:
                stream.restart()
            if losses == ATTEMPTS or (rest := stream.remainder()) is None:
                error = _lost()
                break
            remainder = rest
            stats.retry(resumes=stream.has_output)
        except ApiError as refusal:
            error = refusal
            break
    if error:
        held = [Failed(error)]
        stream.take(held)
    if held:
        yield held


async def ask(replicas: Replicas, method: Method, request: Request) -> Any:
    """For a call that has one answer, and can be made again from the start."""
    try:
        async with asyncio.timeout_at(_backstop(request)):
            for _ in range(ATTEMPTS):
                try:
                    answer = await replicas.call(method, request)
                except ReplicaLostError:
                    continue
                if isinstance(answer, Failed):
                    raise answer.error
                return answer
    except QueueFullError:
        raise _overloaded() from None
    except TimeoutError:
        raise _late() from None
    raise _lost()


def _backstop(request: Request) -> float | None:
    if request.deadline is None:
        return None
    return asyncio.get_running_loop().time() + request.deadline - time.time() + deadlines.REPLY_S


async def _next(batches: AsyncGenerator[list[Event], None], backstop: float | None) -> list[Event]:
    if backstop is not None and backstop <= asyncio.get_running_loop().time():
        raise _late()
    try:
        async with asyncio.timeout_at(backstop) as timeout:
            return await anext(batches, [])
    except TimeoutError:
        if timeout.expired():
            raise _late() from None
        raise


def _overloaded() -> ApiError:
    message = "every replica is busy and the queue is full; try again shortly"
    return ApiError(message, code="overloaded", status=429)


def _lost() -> ApiError:
    message = "the replica was lost and no other could take over the reply; send the request again"
    return ApiError(message, code="replica_lost", status=503)


def _late() -> ApiError:
    message = "no replica finished the reply within the limit on request time; try again"
    return ApiError(message, code="deadline_exceeded", status=504)
