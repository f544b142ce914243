"""Finds which branches of a oneOf might overlap, without comparing every pair.

Long unions are nearly always lists of constants, or objects told apart by one key.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from closer.algebra.containers import Objects
from closer.algebra.keywords import Facet
from closer.algebra.scalars import Numbers, Strings

Union = Sequence[Facet]
Tags = frozenset[Hashable] | None  # Every value of a facet has one of its tags. None: unknown.

_FEW_BRANCHES = 8


def rivals(parts: list[Union], values_of: Callable[[Objects, str], Union]) -> list[list[int]]:
    """For each part, the others that may share a value with it."""
    everyone = range(len(parts))
    if len(parts) <= _FEW_BRANCHES:
        return [[other for other in everyone if other != index] for index in everyone]
    objects = [facet for part in parts for facet in part if isinstance(facet, Objects)]
    counts = Counter(name for facet in objects for name in sorted(facet.required))

    def tags_under(key: str | None, facet: Facet) -> Tags:
        if not isinstance(facet, Objects):
            return _listed([facet])
        return _listed(values_of(facet, key)) if key is not None and key in facet.required else None

    def spread(key: str) -> int:
        return len({tags_under(key, facet) for facet in objects})

    key = max((name for name, _ in counts.most_common(4)), key=spread, default=None)
    tagged = [[(type(facet).__name__, tags_under(key, facet)) for facet in part] for part in parts]
    holders: dict[Hashable, set[int]] = {}
    for index, part in enumerate(tagged):
        for kind, tags in part:
            for label in (kind, *((kind, tag) for tag in tags or [None])):
                holders.setdefault(label, set()).add(index)
    found = []
    for index, part in enumerate(tagged):
        others: set[int] = set()
        for kind, tags in part:
            for label in [(kind, tag) for tag in (None, *tags)] if tags else [kind]:
                others |= holders.get(label, set())
        found.append(sorted(others - {index}))
    return found


def _listed(union: Union) -> Tags:
    lists = [facet.listed if isinstance(facet, Strings | Numbers) else None for facet in union]
    return frozenset(tag for listed in lists for tag in listed or ()) if all(lists) else None
