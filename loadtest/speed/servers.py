"""Starts a server on loopback, waits for it, and ends it with all that it started."""

import os
import re
import signal
import socket
import subprocess
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from loadtest.errors import BenchError

_POLL_S = 0.2
_STOP_LIMIT_S = 60
_EXCEPTION = re.compile(
    r"(?:\b\w+(?:Error|Exception)|\berror|^callseal): (?!Engine core init).+", re.M
)


@dataclass(frozen=True)
class Server:
    label: str
    command: Sequence[str]
    """It gets `--port N` before its `--`, or at its end. It must serve /health on 127.0.0.1."""
    environment: Mapping[str, str]


@contextmanager
def running(server: Server, log: Path, start_limit: float) -> Iterator[str]:
    """Yields its URL once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    command = list(server.command)
    place = command.index("--") if "--" in command else len(command)
    command[place:place] = ["--port", str(port)]
    try:
        with log.open("wb") as output:
            process = psutil.Popen(
                command,
                env=server.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise BenchError(f"cannot start {command[0]}: {error}") from None
    try:
        url = f"http://127.0.0.1:{port}"
        _await_health(process, url, log, start_limit)
        yield url
    finally:
        _end(process)


def _await_health(process: psutil.Popen, url: str, log: Path, limit: float) -> None:
    deadline = time.monotonic() + limit
    with httpx.Client(trust_env=False, timeout=5) as client:
        while (status := process.poll()) is None:
            with suppress(httpx.HTTPError):
                if client.get(f"{url}/health").is_success:
                    return
            if time.monotonic() > deadline:
                raise BenchError(f"it was not healthy after {limit:g} s; raise --start-timeout")
            time.sleep(_POLL_S)
    raise BenchError(f"it exited with status {status}: {_cause(log)}")


def _cause(log: Path) -> str:
    """The last exception that is not vLLM's pointer to an earlier one; or else the last line."""
    text = log.read_text(errors="replace").strip()
    found = _EXCEPTION.findall(text) or text.splitlines() or ["it wrote nothing"]
    return textwrap.shorten(found[-1], 300)


def _end(process: psutil.Popen) -> None:
    """The next server needs the memory back, so nothing of this one may outlive it."""
    family: list[psutil.Process] = []
    try:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            family = process.children(recursive=True)  # Some lead process groups of their own.
            process.terminate()
            process.wait(_STOP_LIMIT_S)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        psutil.wait_procs([process, *family], timeout=5)
