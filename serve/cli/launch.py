"""Runs the application on a local Ray until it is interrupted, and says how it is going."""

import json
import logging
import os
import re
import shlex
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from rich.console import Console

from serve.config import ServerConfig
from serve.deploy.local import end_descendants, local_ray
from serve.engine.platform import uses_gpu
from serve.errors import StartupError

_APP = "callseal"
_HEARTBEAT_S = 15
_DRAIN_LIMIT_S = 40  # After 60 s without its head, Ray ends this process with no clean-up.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_EXAMPLE = {
    "messages": [{"role": "user", "content": "Weather in Paris?"}],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "get_weather",
                "parameters": {
                    "type": "object",
                    "properties": {"city": {"type": "string"}},
                    "required": ["city"],
                },
            },
        }
    ],
    "tool_choice": "required",
    "max_tokens": 8,
}

console = Console(markup=False, highlight=False, soft_wrap=True)


def check_port(host: str, port: int) -> None:
    try:
        family = socket.getaddrinfo(host, port)[0][0]
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise StartupError(
            f"cannot listen on {host} port {port}: {error.strerror}; change --host or --port"
        ) from None


def launch(config: ServerConfig, host: str, port: int, verbose: bool) -> None:
    _stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as running:
        with _step("Starting Ray"):
            logs = running.enter_context(local_ray(verbose))
            _stop_on_signals()  # Ray has put its own handler in place of ours.
        console.print(f"Logs are in {logs}")
        with _step(f"Loading {config.served_names[0]}"):
            summary = _deploy(config, host, port, logs, verbose)
        running.callback(_drain)
        running.callback(console.print, "Stopping")
        _announce(config, host, port, summary)
        while True:
            signal.pause()


def _drain() -> None:
    """Lets the requests under way finish, unless a signal to the whole group has killed Ray."""
    from ray import serve as ray_serve

    draining = threading.Thread(target=ray_serve.delete, args=(_APP,), daemon=True)
    draining.start()
    draining.join(_DRAIN_LIMIT_S)
    if draining.is_alive():
        end_descendants()
        os._exit(0)


def _stop_on_signals() -> None:
    def stop(_: int, __: FrameType | None) -> None:
        for number in _STOP_SIGNALS:  # A second signal must not cut the clean-up short.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)


@contextmanager
def _step(title: str) -> Iterator[None]:
    started = time.monotonic()
    over = threading.Event()

    def heartbeat() -> None:
        while not over.wait(_HEARTBEAT_S):
            console.print(f"  {time.monotonic() - started:.0f} s...")

    console.print(title)
    threading.Thread(target=heartbeat, daemon=True).start()
    try:
        with console.status(""):
            yield
    finally:
        over.set()
    console.print(f"  done in {time.monotonic() - started:.0f} s")


def _deploy(config: ServerConfig, host: str, port: int, logs: Path, verbose: bool) -> str:
    import ray
    from ray import serve as ray_serve

    from serve.deploy.app import build_app

    wanted = config.replicas.least * config.tensor_parallel_size
    found = int(ray.cluster_resources().get("GPU", 0))
    if uses_gpu() and found < wanted:
        raise StartupError(
            f"this needs {wanted} GPUs and the machine has {found}; "
            "without any, install Callseal with its [cpu] extra instead"
        )
    if not verbose:
        logging.getLogger("ray.serve").disabled = True
    ray_serve.start(http_options={"host": host, "port": port})
    try:
        ray_serve.run(build_app(config), name=_APP)
    except RuntimeError as error:
        deployments = ray_serve.status().applications[_APP].deployments.values()
        failures = (each.message for each in deployments if each.status == "DEPLOY_FAILED")
        report = next(failures, str(error))
        raise StartupError(f"{_cause(report, logs)}\nThe full story is in {logs}") from None
    replicas: Any = ray_serve.get_deployment_handle("Replica", _APP)
    return str(replicas.summary.remote().result())


def _cause(report: str, logs: Path) -> str:
    """The last exception in Ray's report; or the engine's own, which that only points to."""
    exception = re.compile(r"\b\w+(?:Error|Exception): (?!Engine core init)(.+)")
    if "Engine core initialization failed" in report:
        for log in sorted(logs.glob("worker-*")):
            lines = log.read_text(errors="replace").splitlines()
            if first := exception.search("\n".join(line for line in lines if "ERROR" in line)):
                return first[1]
    matches = list(exception.finditer(report))
    return report[matches[-1].start(1) :].strip() if matches else report


def _announce(config: ServerConfig, host: str, port: int, summary: str) -> None:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
    key = ' -H "Authorization: Bearer $CALLSEAL_API_KEY"' if config.api_key else ""
    console.print(f"\nReady at {url}/v1 ({summary}). Try:\n")
    console.print(
        f"curl {url}/v1/chat/completions -H 'Content-Type: application/json'{key} "
        f"-d {shlex.quote(json.dumps(_EXAMPLE))}\n"
    )
