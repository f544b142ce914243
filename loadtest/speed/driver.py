"""Sends primed and timed requests to one server."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from rich.progress import Progress

from loadtest.endpoint import HELLO, Endpoint
from loadtest.errors import BenchError, printable
from loadtest.reply import Json, Reply
from loadtest.speed.prompts import tags, with_tag

Job = TypeVar("Job")
Result = TypeVar("Result")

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
        """Each client takes the next job when it has done its last. Yields results as they come."""
        if not jobs:
            return
        task = self._progress.add_task(f"{self._label}: {title}", total=len(jobs))
        # Unlike an executor's, these threads do not hold up an interrupt.
        with ThreadPool(min(clients, len(jobs))) as pool:
            for result in pool.imap_unordered(work, jobs):
                self._progress.advance(task)
                yield result
