"""What Ray Serve knows of a model's replicas, and what its autoscaler must know of their load.

Ray has no public way to either; it is one reason why Ray's own version is pinned."""

from collections.abc import Collection, Mapping
from typing import Any

from ray.exceptions import RayError
from ray.serve._private.common import RequestMetadata
from ray.serve._private.request_router.common import PendingRequest

from serve.deploy.rpc.channel import Address


class ServeDiscovery:
    def __init__(self, handle: Any) -> None:
        self._router = handle.options()._router._asyncio_router

    @property
    def has_failed(self) -> bool:
        return not self._router._deployment_available

    def running(self) -> Collection[str]:
        return self._replicas().keys()

    async def address(self, replica: str) -> Address:
        if not (actor := self._replicas().get(replica)):
            raise ConnectionError("it has stopped")
        call = PendingRequest([], {}, RequestMetadata(replica, replica, call_method="address"))
        try:
            address: Address = await actor.try_send_request(call, with_rejection=False).get_async()
        except RayError as error:
            raise ConnectionError(type(error).__name__) from error
        return address

    def report_load(self, queued: int, running: Mapping[str, int]) -> None:
        """The handle samples these and sends them on, as if the requests had gone through it."""
        metrics = self._router._metrics_manager
        metrics.num_queued_requests = queued
        for name, replica in self._replicas().items():
            metrics.num_requests_sent_to_replicas[replica.replica_id] = running.get(name, 0)

    def _replicas(self) -> dict[str, Any]:
        known = self._router.request_router.curr_replicas if self._router.request_router else {}
        return {name.unique_id: replica for name, replica in known.items()}
