"""Bounds waiting by a request's deadline."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

CLOSING_GRACE_S = 5.0
"""How long past its deadline a reply may still ask the model which ending it prefers."""


class Deadline:
    def __init__(self, epoch_seconds: float | None, grace: float = 0.0) -> None:
        self._when = None
        if epoch_seconds is not None:
            left = epoch_seconds + grace - time.time()
            self._when = asyncio.get_running_loop().time() + left
        self.passed = False
        """Whether it has interrupted anything."""

    @asynccontextmanager
    async def bounding(self) -> AsyncIterator[None]:
        """Leaves the block quietly when the time is up."""
        timeout = asyncio.timeout_at(self._when)
        try:
            async with timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            self.passed = True
