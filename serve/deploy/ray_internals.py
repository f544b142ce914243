"""Every use of Ray's private API, for what it has no public way to do. It is why Ray is pinned."""

from collections.abc import Collection, Mapping
from typing import Any

import ray
from ray import serve as ray_serve
from ray.exceptions import RayError
from ray.job_config import JobConfig
from ray.serve._private.common import RequestMetadata
from ray.serve._private.config import DeploymentConfig
from ray.serve._private.request_router.common import PendingRequest
from ray.serve.context import _get_global_client

from serve.deploy.rpc.channel import Address

ON_HEAD = "node:__internal_head__"
"""A resource that only the head node has."""


class ServeDiscovery:
    """What Serve knows of a model's replicas, and what its autoscaler must know of their load."""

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


class _KeepsItsVersion(DeploymentConfig):  # type: ignore[misc]
    def __setattr__(self, name: str, value: Any) -> None:
        if name != "version":
            super().__setattr__(name, value)


def pin_version(deployment: Any, version: str) -> None:
    """Serve would give it the version of its whole application."""
    options = deployment._deployment_config
    options.version = version
    options.__class__ = _KeepsItsVersion


def serve_listener() -> tuple[str, int] | None:
    """Where Serve listens, if it is running."""
    client = _get_global_client(raise_if_no_controller_running=False)
    return (client.http_config.host, client.http_config.port) if client else None


def route_prefixes() -> dict[str, str | None]:
    """By the name of each application."""
    applications = _get_global_client().get_serve_details()["applications"]
    return {name: details.get("route_prefix") for name, details in applications.items()}


def has_replicas(application: str, deployment: str) -> bool:
    """Serve's status leaves out a deployment that is being removed."""
    prefix = f"SERVE_REPLICA::{application}#{deployment}#"
    actors = ray.util.list_named_actors(all_namespaces=True)
    return any(actor["name"].startswith(prefix) for actor in actors)


def begin_deleting(application: str) -> None:
    """A call that waits for the end gives up after a minute."""
    ray_serve.delete(application, _blocking=False)


def stop_log_monitor() -> None:
    ray._private.worker._global_node.kill_log_monitor()


def job_config() -> JobConfig:
    """Ray would put the working folder first on each worker's path, with any `serve.py` in it."""
    return JobConfig(_client_job=True)
