"""An ingress's calls to the replicas of one model. Ray's errors go no further than here."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any

from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError

from serve.deploy.affinity import conversation_key
from serve.deploy.relay import QueueFullError, ReplicaLostError
from serve.errors import ApiError
from serve.events import Event
from serve.request import Request

_PROBE_TIMEOUT_S = 0.5


class Link:
    def __init__(self, handle: Any) -> None:
        self._handle = handle.options()

    async def stream(self, request: Request, buffered: bool) -> AsyncGenerator[list[Event], None]:
        key = conversation_key(request)
        method = self._handle.options(method_name="stream", stream=True, session_id=key)
        with _awaited(method.remote(request, buffered)) as batches:
            async for batch in batches:
                yield batch

    async def call(self, method: str, request: Request) -> Any:
        with _awaited(self._handle.options(method_name=method).remote(request)) as response:
            return await response

    async def has_replica(self) -> bool:
        """Asks past the queue, as Ray's router does. A replica too busy to answer is alive."""
        router = self._handle._router._asyncio_router.request_router
        for replica in list(router.curr_replicas.values() if router else ()):
            try:
                async with asyncio.timeout(_PROBE_TIMEOUT_S):
                    await replica.get_queue_len(deadline_s=_PROBE_TIMEOUT_S)
            except RayActorError:
                continue
            except TimeoutError:
                pass
            return True
        return False


@contextmanager
def _awaited(response: Any) -> Iterator[Any]:
    try:
        yield response
    except BackPressureError:
        raise QueueFullError from None
    except DeploymentUnavailableError:
        message = "the model's replicas failed to start; the server's log has the cause"
        raise ApiError(message, code="unavailable", status=503) from None
    except RayTaskError:  # Our own code raised it, and would again.
        raise
    except RayError as error:
        raise ReplicaLostError from error
    except (asyncio.CancelledError, GeneratorExit):
        _cancel(response)
        raise


def _cancel(response: Any) -> None:
    """Ray does not pass a cancellation on by itself."""
    response.cancel()
    # It also overlooks a call that a replica has accepted, and that we have not yet read from.
    routing = response._replica_result_future
    if routing.done() and not routing.cancelled() and not routing.exception():
        routing.result().cancel()
