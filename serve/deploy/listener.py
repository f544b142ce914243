"""Local mode's HTTP socket. The ingresses accept on it themselves, with no proxy in front.

The launcher owns it, so connections wait in its backlog while an ingress is replaced."""

import asyncio
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

from serve.errors import StartupError

_KEEP_ALIVE_S = 90  # As Ray's proxy: longer than clients and gateways keep an idle connection.


class Listener(NamedTuple):
    http: socket.socket
    handover: Path
    """A Unix socket in a private folder. Whoever connects to it is sent `http`."""


def bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0])
    except OSError as error:
        raise StartupError(
            f"cannot listen on {host} port {port}: {error.strerror}; change --host or --port"
        ) from None


@contextmanager
def shared_listener(host: str, port: int) -> Iterator[Listener]:
    def hand_over() -> None:
        with suppress(OSError):  # The launcher has closed it.
            while True:
                with handover.accept()[0] as ingress, suppress(ConnectionError):
                    socket.send_fds(ingress, [b"\0"], [http.fileno()])

    with (
        bind(host, port) as http,
        tempfile.TemporaryDirectory(prefix="callseal-") as folder,
        socket.socket(socket.AF_UNIX) as handover,
    ):
        path = Path(folder, "http")
        handover.bind(str(path))
        handover.listen()
        threading.Thread(target=hand_over, daemon=True).start()
        yield Listener(http, path)


def take_over(handover: Path) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as launcher:
        launcher.connect(str(handover))
        return socket.socket(fileno=socket.recv_fds(launcher, 1, 1)[1][0])


class HttpServer:
    def __init__(self, app: ASGIApp, http: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",  # The routes log their own failures.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
        )
        self._server = uvicorn.Server(config)
        self.serving = asyncio.create_task(self._server.serve([http]))

    async def drain(self) -> None:
        """Stops accepting, and waits for the requests under way."""
        self._server.should_exit = True
        await self.serving
