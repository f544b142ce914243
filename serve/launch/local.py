"""A private Ray on this machine: it listens on loopback, calls nobody, and leaves nothing."""

import ctypes
import errno
import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from serve.deploy import tuning

_PR_SET_CHILD_SUBREAPER = 36
_EXIT_TIMEOUT_S = 5

_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this picks 127.0.0.1 anywhere.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # Replicas open gRPC on every interface whatever we ask.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@contextmanager
def local_ray(verbose: bool) -> Iterator[Path]:
    """Yields the folder of its logs. Ray reads the environment on import, so import it inside."""
    os.environ.update(_LOOPBACK_ONLY, RAY_AUTH_TOKEN=secrets.token_hex(32))
    # Ray lowers its workers' priority, and the engine would lose the CPU to any other program.
    os.environ.setdefault("RAY_worker_niceness", "0")
    os.environ.update(tuning.LOCAL | dict(os.environ))
    if not verbose:
        os.environ["RAY_SERVE_LOG_TO_STDERR"] = "0"
    # Orphans, such as the engine of a killed replica, then stay our descendants.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    import ray

    from serve.deploy.ray_internals import job_config, stop_log_monitor

    home = str(Path.home())
    with tempfile.TemporaryDirectory(prefix="callseal-") as private_home:
        # Ray asks cloud metadata addresses where it runs, unless it finds this file.
        Path(private_home, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            os.environ["HOME"] = private_home
            context = ray.init(
                address="local",
                namespace="callseal",
                job_config=job_config(),
                num_cpus=1,  # Deployments reserve none, and Ray keeps an idle worker for each.
                object_store_memory=256 * 2**20,
                include_dashboard=False,
                log_to_driver=verbose,
                logging_level=logging.INFO if verbose else logging.ERROR,
                runtime_env={"env_vars": {"HOME": home}},
            )
            os.environ["HOME"] = home
            if not verbose:  # It polls every log file, only to pass the lines on to us.
                stop_log_monitor()
            yield Path(context.address_info["session_dir"], "logs")
        finally:
            ray.shutdown()
            end_descendants()


def ray_has_died() -> bool:
    """Ray's head process outlives a SIGTERM for a long while, but closes its port at once."""
    import ray

    host, _, port = ray.get_runtime_context().gcs_address.rpartition(":")
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, int(port))) == errno.ECONNREFUSED


def end_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=_EXIT_TIMEOUT_S)
