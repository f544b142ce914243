"""What happens between a signal and the exit."""

import os
import signal
import threading
import time
from dataclasses import dataclass, field
from types import FrameType

from serve.config import ServerConfig
from serve.deploy.listener import Listener
from serve.launch.local import end_descendants, ray_has_died

_SILENCE_LIMIT_S = 40  # After 60 s without its head, Ray ends this process with no clean-up.
_ECHO_S = 1  # A wrapper may pass on the signal that the terminal has already sent.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_hurry = threading.Event()


def stop_on_signals() -> None:
    def stop(_: int, __: FrameType | None) -> None:
        began = time.monotonic()

        def again(number: int, _: FrameType | None) -> None:
            """It may end the wait for requests, but must not cut the clean-up short."""
            if number == signal.SIGINT and time.monotonic() - began > _ECHO_S:
                _hurry.set()

        for number in _STOP_SIGNALS:
            signal.signal(number, again)
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)


@dataclass
class Stopper:
    """Undoes as much as the launch has got to."""

    config: ServerConfig
    app: str
    owns_ray: bool
    listener: Listener | None = None
    started_serve: bool = False
    deployed: bool = False
    serving: bool = False
    _heard: float = field(default=0.0, init=False)

    def stop(self) -> None:
        """Waits for as long as Ray answers. A signal to the whole group has killed it too."""
        if self.owns_ray and not self.serving:
            return
        self._hear()
        undoing = threading.Thread(target=self._undo, daemon=True)
        undoing.start()
        while undoing.is_alive():
            undoing.join(0.2)
            silent = time.monotonic() - self._heard > _SILENCE_LIMIT_S
            if silent or (self.owns_ray and (_hurry.is_set() or ray_has_died())):
                end_descendants()
                os._exit(0)

    def _undo(self) -> None:
        from ray import serve as ray_serve

        from serve.launch import drain

        if self.serving:
            drain.drain(self.config, self.app, self.listener, self._patient)
        if self.deployed:
            drain.delete(self.app, self._patient)
        if self.started_serve and not self.owns_ray and not ray_serve.status().applications:
            ray_serve.shutdown()

    def _patient(self) -> bool:
        self._hear()
        return not _hurry.is_set()

    def _hear(self) -> None:
        self._heard = time.monotonic()
