"""Takes the application down without losing a request that it has accepted."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any

from ray import serve as ray_serve
from starlette.responses import JSONResponse

from serve.config import ServerConfig
from serve.deploy.app import bind_models
from serve.deploy.listener import HttpServer, Listener
from serve.deploy.metrics.meter import discard_totals
from serve.deploy.ray_internals import begin_deleting, has_replicas

_POLL_S = 0.2
_ERROR = {"message": "the server is stopping", "type": "server_error", "code": "stopping"}
_NOTICE = JSONResponse({"type": "error", "error": _ERROR}, 503, {"Retry-After": "1"})


def drain(
    config: ServerConfig, name: str, listener: Listener | None, keep_waiting: Callable[[], bool]
) -> None:
    """Ray would stop all deployments at once, and leave waiting requests with no replica.

    So the ingress goes first, and a notice takes its place until its last reply is sent."""

    class Stopping:  # Local, so that it is pickled whole and its process imports nothing of ours.
        def __init__(self, *_: Any) -> None:
            pass

        async def __call__(self, _: Any) -> JSONResponse:
            return _NOTICE

    if listener:
        threading.Thread(target=asyncio.run, args=[_give_notice(listener)], daemon=True).start()
    notice = ray_serve.deployment(
        Stopping,
        ray_actor_options={"num_cpus": 0},
        graceful_shutdown_wait_loop_s=_POLL_S,
        logging_config={"enable_access_log": False},
    )
    ray_serve.run_many(
        [ray_serve.RunTarget(notice.bind(*bind_models(config)), name)],
        wait_for_ingress_deployment_creation=False,
        wait_for_applications_running=False,
    )
    _wait_while(lambda: has_replicas(name, "Ingress"), keep_waiting)


def delete(name: str, keep_waiting: Callable[[], bool]) -> None:
    begin_deleting(name)
    _wait_while(lambda: name in ray_serve.status().applications, keep_waiting)
    discard_totals(name)


async def _give_notice(listener: Listener) -> None:
    await HttpServer(_NOTICE, listener.http.dup()).serving


def _wait_while(condition: Callable[[], bool], keep_waiting: Callable[[], bool]) -> None:
    while condition() and keep_waiting():
        time.sleep(_POLL_S)
