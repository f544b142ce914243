"""Lists the values that an unfinished one may become."""

import heapq
from collections.abc import Iterator
from itertools import chain, count
from typing import NamedTuple

from closer import work
from closer.cursor.frames import INNERMOST, Frame, Scalar, Slot, shortest
from closer.cursor.objects import Object

_MOVES_AHEAD = 8


class _Position(NamedTuple):
    text: bytes
    frame: Frame
    last_keys: dict[int, str]  # By depth, so that each set of keys is written in one order only.


def plainly_at_least(values: int, frame: Frame, depth: int) -> bool:
    """Is it clear, a few moves ahead, that the value at `depth` may become this many values?"""
    for _ in range(_MOVES_AHEAD):
        work.spend(5)
        if frame.inside(depth).endless() or frame.variety() >= values:
            return True
        if frame.depth() == depth and isinstance(frame, Scalar):
            return False
        move = next(chain.from_iterable(frame.moves(None)), None)
        after = None if move is None else _after(frame, move)
        if after is None or after.depth() < depth:
            return False
        frame = after
    return False


def completions(frame: Frame, depth: int) -> Iterator[bytes]:
    """Bytes that finish the value at `depth`, one run for each value that it may become.

    This is A* with an exact estimate, so the shortest come first and none takes a detour.
    """
    order = count(0, -1)  # The newest of equals goes first.
    queue: list[tuple[int, int, bool, _Position, _Position, Iterator[bytes]]] = []
    tried: set[bytes] = set()

    def offer(origin: _Position, moves: Iterator[bytes]) -> None:
        for move in moves:
            text = origin.text + move
            work.spend(5 + len(text) // 256)
            if text not in tried and (after := _after(origin.frame, move)):
                tried.add(text)
                position = _Position(text, after, _last_keys(origin, after))
                at_least = len(text) + after.depth() - depth + 1  # A bracket for each open value.
                heapq.heappush(queue, (at_least, next(order), False, position, origin, moves))
                return

    def branch(position: _Position) -> None:
        last_key = position.last_keys.get(position.frame.depth())
        for moves in reversed(list(position.frame.moves(last_key))):
            offer(position, iter(moves))

    branch(_Position(b"", frame, {}))
    while queue:
        _, rank, exact, position, origin, siblings = heapq.heappop(queue)
        finished = position.frame.depth() < depth
        # The estimate may take a search of its own, so it waits until there is a rival to beat.
        if queue and not exact and not finished:
            total = len(position.text) + len(shortest(position.frame, depth))
            heapq.heappush(queue, (total, rank, True, position, origin, siblings))
            continue
        if finished:
            yield position.text
        offer(origin, siblings)
        if not finished:
            branch(position)


def _after(frame: Frame, move: bytes) -> Frame | None:
    work.spend(12 + len(move))
    fed = frame.feed(move)
    return fed and fed.settle()


def _last_keys(origin: _Position, after: Frame) -> dict[int, str]:
    depth, slot = after.depth(), after.inside(INNERMOST)
    if isinstance(origin.frame.inside(INNERMOST), Object) and isinstance(slot, Slot):
        return {**origin.last_keys, depth: str(slot.path[-1])}
    return {level: key for level, key in origin.last_keys.items() if level <= depth}
