"""An endpoint whose replies come with their `choice_logprobs`."""

import threading
from collections.abc import Iterator

import httpx
from pydantic import ValidationError

from loadtest.calibrate.decisions import Record
from loadtest.endpoint import Endpoint, Target
from loadtest.errors import BenchError, first_fault
from loadtest.reply import Json, Reply


class RecordingEndpoint(Endpoint):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._of_thread = threading.local()

    def decide(self, body: Json) -> tuple[Reply, list[Record]]:
        """Raises `BenchError` if the request fails."""
        records: list[Json] = []
        self._of_thread.records = records
        reply = self.chat(body)
        if reply.error:
            raise BenchError(reply.error)
        try:
            return reply, [Record.model_validate(record) for record in records]
        except ValidationError as error:
            raise BenchError(f"a malformed choice_logprobs record: {first_fault(error)}") from None

    def _chunks(self, request: httpx.Request) -> Iterator[Json]:
        for chunk in super()._chunks(request):
            for choice in chunk.get("choices") or ():
                self._of_thread.records += choice.get("choice_logprobs") or ()
            yield chunk
