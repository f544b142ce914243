"""Times feeding long values, to show that the cost is linear."""

import time
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

import closer
from loadtest.schemas.promises import spelled

_VALUES: dict[str, tuple[Any, Callable[[int], Any], int]] = {
    "1 MB string": ({"type": "string", "maxLength": 2_000_000}, lambda n: "tide " * n, 200_000),
    "10,000 integers": ({"items": {"type": "integer"}}, lambda n: list(range(n, 2 * n)), 10_000),
    "10,000 unique strings": (
        {"items": {"type": "string"}, "uniqueItems": True},
        lambda n: [f"{index:05}" for index in range(n)],
        10_000,
    ),
}


class Scaling(BaseModel):
    """CPU seconds to feed a value four bytes at a time, and a tenth of it."""

    value: str
    tenth: float
    whole: float


def measure_scaling() -> list[Scaling]:
    return [
        Scaling(value=name, tenth=_feed(schema, make(size // 10)), whole=_feed(schema, make(size)))
        for name, (schema, make, size) in _VALUES.items()
    ]


def _feed(schema: Any, value: Any) -> float:
    document, cursor = spelled(value), closer.compile(schema).cursor()
    started = time.process_time()
    for start in range(0, len(document), 4):
        cursor.feed(document[start : start + 4])
    assert cursor.complete
    return time.process_time() - started
