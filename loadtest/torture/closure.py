"""What a server says it did to finish a reply that was cut short."""

import threading
from collections.abc import Iterator

import httpx
from pydantic import BaseModel

from loadtest.endpoint import Endpoint, Target
from loadtest.reply import Json, Reply


class Repair(BaseModel, frozen=True):
    kind: str
    call: int | None = None
    pointer: str | None = None
    tool: str | None = None


class Closure(BaseModel, frozen=True):
    reason: str
    repairs: list[Repair]

    @property
    def dropped(self) -> list[str]:
        return [repair.tool or "" for repair in self.repairs if repair.kind == "dropped"]


class ClosureEndpoint(Endpoint):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._seen = threading.local()

    def ask(self, body: Json) -> tuple[Reply, Closure | None]:
        self._seen.closure = None
        return self.chat(body), self._seen.closure

    def _chunks(self, request: httpx.Request) -> Iterator[Json]:
        for chunk in super()._chunks(request):
            for choice in chunk.get("choices") or ():
                if closure := choice.get("closure"):
                    self._seen.closure = Closure.model_validate(closure)
            yield chunk
