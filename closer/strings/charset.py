"""Sets of Unicode scalar values, as sorted inclusive ranges."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise

CharSet = tuple[tuple[int, int], ...]

# Surrogates are left out: UTF-8 cannot hold them.
ANY: CharSet = ((0, 0xD7FF), (0xE000, 0x10FFFF))
WORD: CharSet = ((48, 57), (65, 90), (95, 95), (97, 122))


def of(chars: str) -> CharSet:
    return union((ord(char), ord(char)) for char in chars)


def size(chars: CharSet) -> int:
    return sum(high - low + 1 for low, high in chars)


def union(ranges: Iterable[tuple[int, int]]) -> CharSet:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def intersect(left: CharSet, right: CharSet) -> CharSet:
    shared = []
    # Unicode classes have hundreds of ranges, and most lie below the other set.
    i, j = max(bisect_left(left, right[0]) - 1, 0) if right else 0, 0
    while i < len(left) and j < len(right):
        low, high = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if low <= high:
            shared.append((low, high))
        if left[i][1] < right[j][1]:
            i += 1
        else:
            j += 1
    return tuple(shared)


def invert(chars: CharSet) -> CharSet:
    fenced = ((-1, -1), *chars, (0x110000, 0x110000))
    return intersect(ANY, tuple((a[1] + 1, b[0] - 1) for a, b in pairwise(fenced)))


def subtract(chars: CharSet, removed: CharSet) -> CharSet:
    return intersect(chars, invert(removed))


def partition(sets: Sequence[CharSet]) -> dict[frozenset[int], CharSet]:
    """Group all characters by which of `sets` hold them, in order of their first member."""
    cuts = sorted({edge for chars in (ANY, *sets) for a, b in chars for edge in (a, b + 1)})
    holders: list[list[int]] = [[] for _ in cuts]
    for index, chars in enumerate(sets):
        for low, high in chars:
            for cell in range(bisect_left(cuts, low), bisect_left(cuts, high + 1)):
                holders[cell].append(index)
    groups: dict[frozenset[int], list[tuple[int, int]]] = {}
    for (low, end), held in zip(pairwise(cuts), holders, strict=False):
        if not 0xD800 <= low <= 0xDFFF:
            groups.setdefault(frozenset(held), []).append((low, end - 1))
    return {held: union(ranges) for held, ranges in groups.items()}
