"""Lists the values that an unfinished one may become."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from closer.cursor.frames import Frame, Slot, shortest
from closer.cursor.objects import Object
from closer.limits import MAX_DEPTH

_INNERMOST = MAX_DEPTH + 2


class _Position(NamedTuple):
    text: bytes
    frame: Frame
    last_keys: dict[int, str]  # By depth, so that each set of keys is written in one order only.


def completions(frame: Frame, depth: int) -> Iterator[tuple[bytes, Frame]]:
    """Bytes that finish the value at `depth`, one run for each value, and the frame after each.

    This is A* with an exact estimate, so the shortest come first and none takes a detour.
    """
    order = count(0, -1)  # The newest of equals goes first.
    queue: list[tuple[int, int, _Position, _Position, Iterator[bytes]]] = []
    tried: set[bytes] = set()

    def offer(origin: _Position, moves: Iterator[bytes]) -> None:
        for move in moves:
            text = origin.text + move
            if text in tried:
                continue
            tried.add(text)
            fed = origin.frame.feed(move)
            after = fed and fed.settle()
            if after is not None:
                left = shortest(after, depth) if after.depth() >= depth else b""
                reached = _Position(text, after, _last_keys(origin, after))
                heapq.heappush(queue, (len(text) + len(left), next(order), reached, origin, moves))
                return

    def branch(position: _Position) -> None:
        last_key = position.last_keys.get(position.frame.depth())
        for moves in reversed(list(position.frame.moves(last_key))):
            offer(position, iter(moves))

    branch(_Position(b"", frame, {}))
    while queue:
        _, _, position, origin, siblings = heapq.heappop(queue)
        if position.frame.depth() < depth:
            yield position.text, position.frame
            offer(origin, siblings)
        else:
            offer(origin, siblings)
            branch(position)


def _last_keys(origin: _Position, after: Frame) -> dict[int, str]:
    depth, slot = after.depth(), after.inside(_INNERMOST)
    if isinstance(origin.frame.inside(_INNERMOST), Object) and isinstance(slot, Slot):
        return {**origin.last_keys, depth: str(slot.path[-1])}
    return {level: key for level, key in origin.last_keys.items() if level <= depth}
