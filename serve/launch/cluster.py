"""Joins a Ray cluster that is someone else's, and leaves it as it was."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from serve.errors import StartupError


@contextmanager
def joined_ray(address: str, verbose: bool) -> Iterator[None]:
    import ray

    from serve.deploy.ray_internals import job_config

    if address == "local":  # Ray would start a cluster, with none of local mode's precautions.
        raise StartupError("--ray-address takes HOST:PORT or auto; leave it out for a local Ray")
    try:
        ray.init(
            address=address,
            namespace="callseal",
            job_config=job_config(),
            log_to_driver=verbose,
            logging_level=logging.INFO if verbose else logging.ERROR,
        )
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise StartupError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def check_vacant(name: str) -> None:
    """Deploying would replace an application of the same name."""
    from serve.deploy.ray_internals import route_prefixes

    for other, prefix in route_prefixes().items():
        if other == name or prefix == "/":
            raise StartupError(
                f"the cluster already runs the Serve application {other!r} at "
                f"{prefix}; stop it, or update it with `serve deploy`"
            )


def head_address() -> str:
    import ray

    from serve.deploy.ray_internals import ON_HEAD

    heads = (node for node in ray.nodes() if ON_HEAD in node["Resources"])
    return str(next(heads)["NodeManagerAddress"])
