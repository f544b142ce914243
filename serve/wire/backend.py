"""What the routes need from whatever runs the models."""

from collections.abc import AsyncGenerator
from typing import Protocol

from serve.events import Event, Failed, Tokenized, Warmed
from serve.request import Request


class Backend(Protocol):
    """A reply has one `Started`, and ends with a `Finished` for each choice or with one `Failed`.

    A call may also raise `ApiError`. It is cancelled if the client leaves."""

    def stream(self, request: Request, buffered: bool) -> AsyncGenerator[list[Event], None]:
        """If `buffered`, the client sees nothing before the end."""

    async def warm(self, request: Request) -> list[Warmed | Failed]: ...

    async def count_tokens(self, request: Request) -> int: ...

    async def tokenize(self, request: Request) -> Tokenized: ...

    def context(self, model: str) -> int | None:
        """Its length in tokens. None while no replica of the model is up."""

    async def metrics(self) -> bytes: ...

    async def is_ready(self) -> bool: ...
