"""Joins a Ray cluster that is someone else's, and leaves it as it was."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from serve.errors import StartupError


@contextmanager
def joined_ray(address: str, verbose: bool) -> Iterator[None]:
    import ray

    if address == "local":  # Ray would start a cluster, with none of local mode's precautions.
        raise StartupError("--ray-address takes HOST:PORT or auto; leave it out for a local Ray")
    try:
        ray.init(
            address=address,
            namespace="callseal",
            log_to_driver=verbose,
            logging_level=logging.INFO if verbose else logging.ERROR,
        )
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise StartupError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def serve_listener() -> tuple[str, int] | None:
    """Where Serve listens, if it is running."""
    from ray.serve.context import _get_global_client

    client = _get_global_client(raise_if_no_controller_running=False)
    return (client.http_config.host, client.http_config.port) if client else None


def check_vacant(name: str) -> None:
    """Deploying would replace an application of the same name."""
    from ray.serve.context import _get_global_client

    for other, details in _get_global_client().get_serve_details()["applications"].items():
        if other == name or details.get("route_prefix") == "/":
            raise StartupError(
                f"the cluster already runs the Serve application {other!r} at "
                f"{details.get('route_prefix')}; stop it, or update it with `serve deploy`"
            )


def head_address() -> str:
    import ray

    heads = (node for node in ray.nodes() if "node:__internal_head__" in node["Resources"])
    return str(next(heads)["NodeManagerAddress"])
