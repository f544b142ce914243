"""Decides when the replies' events leave a replica.

Each batch costs the ingress a chunk to render and write, and the client one to read."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from serve.events import Started

REST_S, LONGEST_REST_S = 0.05, 0.1
_REST_PER_CALL_S = 0.002
LINGER_PER_CALL_S, LONGEST_LINGER_S = 0.0005, 0.01
MOST_HELD = 1000
"""Events of one reply, so that no message takes long to write or to read."""


@dataclass(slots=True)
class _Reply:
    streamed: bool
    held: list[Any] = field(default_factory=list)
    has_output: bool = False
    sent_at: float = 0.0


class Pacer:
    """An end leaves at once. So do a lone reply's start and first output; beside other replies
    they linger a little, to share a message. The rest of all streams leaves together, on a tick,
    and that of a buffered reply with its end."""

    def __init__(self, send: Callable[[dict[int, list[Any]], list[int]], None]) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._replies: dict[int, _Reply] = {}
        self._urgent: set[int] = set()
        self._ended: list[int] = []
        self._flush: asyncio.Handle | None = None
        self._tick: asyncio.Handle | None = None
        self._ticked_at = 0.0

    def open(self, call: int, streamed: bool) -> None:
        self._replies[call] = _Reply(streamed)

    def put(self, call: int, event: Any) -> None:
        reply = self._replies[call]
        reply.held.append(event)
        if not reply.has_output or len(reply.held) > MOST_HELD:
            reply.has_output = not isinstance(event, Started)
            self._urgent.add(call)
            if not self._flush:
                linger = min(LINGER_PER_CALL_S * (len(self._replies) - 1), LONGEST_LINGER_S)
                self._flush = self._loop.call_later(linger, self._send_urgent)
        elif reply.streamed and call not in self._urgent:
            self.tick_soon(reply.sent_at)

    def end(self, call: int) -> None:
        self._urgent.add(call)
        self._ended.append(call)
        if self._flush:
            self._flush.cancel()
        self._flush = self._loop.call_soon(self._send_urgent)

    def discard(self, call: int) -> None:
        del self._replies[call]
        self._urgent.discard(call)

    def tick_soon(self, last_sent_at: float = 0.0) -> None:
        """A tick sends a message even if there is no output for it."""
        if not self._tick:
            rest = min(max(REST_S, _REST_PER_CALL_S * len(self._replies)), LONGEST_REST_S)
            due = max(self._ticked_at, last_sent_at) + rest
            self._tick = self._loop.call_at(due, self._send_streams)

    def _send_streams(self) -> None:
        self._tick, self._ticked_at = None, self._loop.time()
        self._urgent.update(call for call, reply in self._replies.items() if reply.streamed)
        self._send_urgent()

    def _send_urgent(self) -> None:
        if self._flush:
            self._flush.cancel()
        output, now = {}, self._loop.time()
        for call in self._urgent:
            if (reply := self._replies[call]).held:
                output[call], reply.held, reply.sent_at = reply.held, [], now
        ended, self._ended, self._urgent, self._flush = self._ended, [], set(), None
        for call in ended:
            del self._replies[call]
        self._send(output, ended)
