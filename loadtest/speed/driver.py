"""Sends primed and timed requests to one server."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence

from rich.progress import Progress

from loadtest.client.endpoint import HELLO, Endpoint
from loadtest.client.reply import Json, Reply
from loadtest.errors import BenchError, printable
from loadtest.harness.loops import Job, Result, closed_loop
from loadtest.speed.prompts import tags, with_tag

_PRIMED_AT_ONCE = 8
_WARM_UP_TRIES = 3


class Driver:
    def __init__(self, endpoint: Endpoint, progress: Progress, label: str) -> None:
        self.endpoint = endpoint
        self._progress = progress
        self._label = label
        self._tags = tags()
        self._primed: set[str] = set()
        self._shared: Json = {"temperature": 0}
        # Under a new salt, nothing is left in the cache from an earlier run on this server.
        salt = {"cache_salt": secrets.token_hex(16)}
        self.salted = not endpoint.chat(HELLO | salt).error
        if self.salted:
            self._shared |= salt

    def fresh(self, body: Json) -> Json:
        """Call this from one thread, so that each request gets the same tag on every server."""
        return self._shared | body | {"messages": with_tag(body["messages"], next(self._tags))}

    def prime(self, bodies: Sequence[Json]) -> None:
        """Caches each prompt up to its tag, and its grammar."""
        keyed = {json.dumps([body["messages"], body.get("tools")]): body for body in bodies}
        new = [self.fresh(b) for k, b in keyed.items() if k not in self._primed]
        self._primed |= keyed.keys()
        # Some servers fail a call cut this short, after the prefill. A real fault shows later.
        list(self.closed_loop("caching prompts", self.endpoint.prime, new, _PRIMED_AT_ONCE))

    def warm_up(self, bodies: Sequence[Json]) -> Reply:
        """One whole reply, untimed, since a server's first is slow."""
        for body in bodies[:_WARM_UP_TRIES]:
            reply = self.endpoint.chat(self.fresh(body))
            if not reply.error:
                return reply
        raise BenchError(f"the server refuses the requests: {reply.error}")

    def announce(self, title: str) -> None:
        """For work that cannot spare the time to advance a bar."""
        self._progress.console.print(
            printable(f"{self._label}: {title}"), markup=False, highlight=False
        )

    def closed_loop(
        self, title: str, work: Callable[[Job], Result], jobs: Sequence[Job], clients: int
    ) -> Iterator[Result]:
        return closed_loop(self._progress, f"{self._label}: {title}", work, jobs, clients)
