"""Runs the application on Ray until it is interrupted, and says how it is going."""

import ipaddress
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

from rich.console import Console

from serve.cli.stopping import Stopper, stop_on_signals
from serve.config import Launch, ModelConfig, ServerConfig
from serve.deploy.listener import Listener, bind, shared_listener
from serve.engine.flags import read_flags
from serve.engine.platform import share_cores, uses_gpu
from serve.errors import StartupError
from serve.launch.cluster import check_vacant, head_address, joined_ray
from serve.launch.local import local_ray
from serve.settings.models import deployment_names

_APP = "callseal"
_HEARTBEAT_S = 15
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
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
    bind(host, port).close()


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except OSError:
        return False
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def launch(config: ServerConfig, where: Launch) -> None:
    host, port, verbose, ray_address = where.host, where.port, where.verbose, where.ray_address
    stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as running:
        logs, listener = None, None
        with _step("Joining Ray" if ray_address else "Starting Ray"):
            if ray_address:
                running.enter_context(joined_ray(ray_address, verbose))
            else:
                listener = running.enter_context(shared_listener(host, port))
                _share_cores_among_models(config)
                logs = running.enter_context(local_ray(verbose))
            stop_on_signals()  # Ray has put its own handler in place of ours.
        if logs:
            console.print(f"Logs are in {logs}")
            _check_gpus(config)
        stopper = Stopper(config, _APP, owns_ray=not ray_address, listener=listener)
        running.callback(stopper.stop)
        with _step(f"Loading {', '.join(model.served_names[0] for model in config.models)}"):
            host, port = _listen(host, port, verbose, stopper)
            if is_loopback(host):
                config = config.model_copy(update={"allow_unauthenticated": True})
            stopper.deployed = True
            summary = _deploy(config, logs, listener)
        stopper.serving = True
        running.callback(console.print, "Stopping after the requests under way; Ctrl-C stops now")
        if ray_address and host in _EVERYWHERE:
            host = head_address()
        _announce(config, host, port, summary)
        while True:
            signal.pause()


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


def _workers(model: ModelConfig) -> int:
    return read_flags(model.engine_flags).workers(model.tensor_parallel_size)


def _share_cores_among_models(config: ServerConfig) -> None:
    """A replica knows only of its own model."""
    if len(config.models) > 1:
        workers = sum(model.replicas.most * _workers(model) for model in config.models)
        share_cores(len(os.sched_getaffinity(0)), workers)


def _check_gpus(config: ServerConfig) -> None:
    import ray

    wanted = sum(model.replicas.least * _workers(model) for model in config.models)
    found = int(ray.cluster_resources().get("GPU", 0))
    if uses_gpu() and found < wanted:
        raise StartupError(
            f"this needs {wanted} GPUs and the machine has {found}; "
            "without any, install Callseal with its [cpu] extra instead"
        )


def _listen(host: str, port: int, verbose: bool, stopper: Stopper) -> tuple[str, int]:
    """A cluster that already runs Serve has chosen the address."""
    from ray import serve as ray_serve

    if not verbose:
        logging.getLogger("ray.serve").disabled = True
    from serve.deploy.ray_internals import serve_listener

    if listener := serve_listener():
        check_vacant(_APP)
        return listener
    stopper.started_serve = True
    proxies = "Disabled" if stopper.listener else "HeadOnly"
    ray_serve.start(proxy_location=proxies, http_options={"host": host, "port": port})
    return host, port


def _deploy(config: ServerConfig, logs: Path | None, listener: Listener | None) -> str:
    from ray import serve as ray_serve

    from serve.deploy.app import build_app

    try:
        ray_serve.run(
            build_app(config, handover=listener.handover if listener else None), name=_APP
        )
    except RuntimeError as error:
        deployments = ray_serve.status().applications[_APP].deployments.values()
        failures = (each.message for each in deployments if each.status == "DEPLOY_FAILED")
        cause = _cause(next(failures, str(error)), logs)
        where = logs or "Ray's logs on the cluster"
        raise StartupError(f"{cause}\nThe full story is in {where}") from None
    summaries = []
    for model, name in zip(config.models, deployment_names(config.models), strict=False):
        summary = ray_serve.get_deployment_handle(name, _APP).summary.remote().result()
        named = f"{model.served_names[0]}: " if len(config.models) > 1 else ""
        summaries.append(named + summary)
    return "; ".join(summaries)


def _cause(report: str, logs: Path | None) -> str:
    """The last exception in Ray's report; or the engine's own, which that only points to."""
    exception = re.compile(r"\b\w+(?:Error|Exception): (?!Engine core init)(.+)")
    if logs and "Engine core initialization failed" in report:
        for log in sorted(logs.glob("worker-*")):
            lines = log.read_text(errors="replace").splitlines()
            if first := exception.search("\n".join(line for line in lines if "ERROR" in line)):
                return first[1]
    matches = list(exception.finditer(report))
    return report[matches[-1].start(1) :].strip() if matches else report


def _announce(config: ServerConfig, host: str, port: int, summary: str) -> None:
    reachable = _EVERYWHERE.get(host, host)
    url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
    key = ' -H "Authorization: Bearer $CALLSEAL_API_KEY"' if config.api_keys else ""
    console.print(f"\nReady at {url}/v1 ({summary}). Try:\n")
    console.print(
        f"curl {url}/v1/chat/completions -H 'Content-Type: application/json'{key} "
        f"-d {shlex.quote(json.dumps(_EXAMPLE))}\n"
    )
