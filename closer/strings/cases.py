"""Letters that differ only in case, by Unicode's simple folding."""

from bisect import bisect_left, bisect_right
from functools import lru_cache

from closer.strings import charset
from closer.strings.charset import CharSet

_CASED_BELOW = 0x20000


def in_any_case(chars: CharSet) -> CharSet:
    cased, alike = _table()
    spans = (cased[bisect_left(cased, low) : bisect_right(cased, high)] for low, high in chars)
    others = {other for span in spans for char in span for other in alike[char]}
    return charset.union([*chars, *((other, other) for other in others)])


@lru_cache(maxsize=1)
def _table() -> tuple[list[int], dict[int, set[int]]]:
    groups: dict[str, set[int]] = {}
    for char in map(chr, range(_CASED_BELOW)):
        if char.lower() != char or char.upper() != char:
            # Those that fold to the same several letters, as the two sharp s do, are alike too.
            groups.setdefault(char.casefold(), set()).add(ord(char))
    alike = {char: group for group in groups.values() for char in group}
    return sorted(alike), alike
