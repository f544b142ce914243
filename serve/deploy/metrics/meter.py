"""Carries each process's counts to one actor, which outlives any replica."""

import asyncio
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray import serve as ray_serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from grammar_service.metrics import Metric
from serve.deploy.metrics.totals import Samples, Totals
from serve.deploy.ray_internals import ON_HEAD
from serve.errors import ApiError

_HEARTBEAT_S = 1.0
_REST_S = 0.1
_ANSWER_TIMEOUT_S = 10
_ABANDONED_S = 300
_NAMESPACE = "callseal"


class _TotalsActor(Totals):
    """Ends itself once its application is gone, since Ray Serve does not know of it."""

    def __init__(self) -> None:
        super().__init__()
        self._heard = True
        self._watch = asyncio.get_event_loop().create_task(self._end_when_abandoned())

    async def report(self, samples: Samples, engine: bytes, source: str, render: bool) -> bytes:
        self._heard = True
        self.add(samples, source)
        if engine:
            self.engines.add(engine, source)
        return self.render() if render else b""

    async def _end_when_abandoned(self) -> None:
        while self._heard:
            self._heard = False
            await asyncio.sleep(_ABANDONED_S)
        ray.kill(ray.get_runtime_context().current_actor)


def _actor_name(application: str) -> str:
    return f"callseal-metrics-{application}"


def discard_totals(application: str) -> None:
    """For a program that has deleted its application from a cluster that goes on."""
    with suppress(ValueError):
        ray.kill(ray.get_actor(_actor_name(application), _NAMESPACE))


class FleetMeter:
    """Samples leave with each second's heartbeat. An eager meter also sends a lone one at once."""

    def __init__(self, eager: bool = True) -> None:
        self._eager = eager
        self._application = ""
        with suppress(RayServeException):
            self._application = ray_serve.get_replica_context().app_name
        self._totals = self._find_totals()
        self._source = uuid.uuid4().hex
        self._pending: Samples = []
        self._gauges: dict[Metric, Callable[[], float]] = {}
        self._engine: Callable[[], bytes] | None = None
        self._engine_due = 0.0
        self._cpu_counted = 0.0
        self._due = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    def __call__(self, metric: Metric, value: float) -> None:
        self._pending.append((metric, value))
        if self._eager or not self._sender:
            self.send_soon()

    def watch(self, gauge: Metric, read: Callable[[], float]) -> None:
        self._gauges[gauge] = read

    def watch_engine(self, snapshot: Callable[[], bytes]) -> None:
        self._engine = snapshot

    def count_cpu(self, metric: Metric) -> None:
        counted, self._cpu_counted = self._cpu_counted, time.process_time()
        self(metric, self._cpu_counted - counted)

    def send_soon(self) -> None:
        """The first call also starts the heartbeat."""
        self._sender = self._sender or asyncio.create_task(self._keep_sending())
        self._due.set()

    async def scrape(self) -> bytes:
        if text := await self._send(render=True):
            return text
        raise ApiError("the metrics are out of reach; try again", code="unavailable", status=503)

    async def _keep_sending(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT_S - _REST_S):
                    await self._due.wait()
            self._due.clear()
            await self._send(render=False)
            await asyncio.sleep(_REST_S)

    async def _send(self, render: bool) -> bytes:
        """Samples that cannot be delivered are lost, as are the totals that they were for."""
        samples, self._pending = self._pending, []
        samples += [(gauge, read()) for gauge, read in self._gauges.items()]
        engine = b""
        if self._engine and (now := time.monotonic()) >= self._engine_due:
            engine, self._engine_due = self._engine(), now + _HEARTBEAT_S - _REST_S
        try:
            async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                text: bytes = await self._totals.report.remote(
                    samples, engine, self._source, render
                )
                return text
        except TimeoutError:
            pass
        except RayError:
            with suppress(RayError, ValueError):
                self._totals = await asyncio.to_thread(self._find_totals)
        return b""

    def _find_totals(self) -> Any:
        actor: Any = ray.remote(_TotalsActor)
        return actor.options(
            name=_actor_name(self._application),
            namespace=_NAMESPACE,
            get_if_exists=True,
            lifetime="detached",
            max_restarts=-1,
            num_cpus=0,
            # On a worker, it would keep the autoscaler from releasing the node.
            resources={ON_HEAD: 0.001},
            scheduling_strategy="DEFAULT",  # Not the placement group of the replica that asks.
            enable_task_events=False,
        ).remote()
