"""Reads events as a row of blocks, which is how both Responses and Messages lay out a reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Literal

from serve.events import (
    Arguments,
    CallOpened,
    Decided,
    Event,
    Finished,
    Overridden,
    Reasoning,
    Started,
    Text,
)
from serve.request import Request
from serve.wire.parsing.custom_tools import CustomCalls
from serve.wire.rendering.reply import Json, closure_json, record_json, to_json

BlockKind = Literal["reasoning", "text", "call", "custom"]


@dataclass
class Block:
    index: int
    kind: BlockKind
    call: CallOpened | None = None
    pieces: list[str] = field(default_factory=list)
    sent: int = 0

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class BlockReply(ABC):
    """A block is ended only by the next one or by the reply's end, so a broken call never is."""

    started: Started
    finished: Finished

    def __init__(self, request: Request, records_early: bool) -> None:
        """With `records_early`, a record does not wait for a block: its call may be held back."""
        self._request = request
        self._records_early = records_early
        self._custom = CustomCalls(request)
        self._blocks: list[Block] = []
        self._records: list[Json] = []
        self._records_sent = 0
        self._overrides: list[Json] = []
        self._outbox: list[Json] = []

    @abstractmethod
    def _begin_reply(self) -> None: ...

    @abstractmethod
    def _show_life(self, records: Json) -> None:
        """Sends an event that belongs to no block."""

    @abstractmethod
    def _begin_block(self, block: Block) -> None: ...

    @abstractmethod
    def _extend_block(self, block: Block, text: str, records: Json) -> None: ...

    @abstractmethod
    def _end_block(self, block: Block, is_last: bool) -> None: ...

    @abstractmethod
    def _end_reply(self, records: Json) -> None:
        """`records` are those that found no delta to ride on."""

    @abstractmethod
    def _whole(self) -> str: ...

    def buffered(self, events: Iterable[Event]) -> str:
        self._take(events)
        if self._blocks:
            self._end_block(self._blocks[-1], is_last=True)
        return self._whole()

    def opening(self, started: Started) -> str:
        self.started = started
        self._begin_reply()
        return self._drain()

    def progress(self, events: Iterable[Event]) -> str:
        self._take(events)
        self._flush(records=True)
        if self._records_early and (records := self._unsent_records()):
            self._show_life(records)
        return self._drain()

    def keep_alive(self) -> str:
        self._show_life({})
        return self._drain()

    def ending(self) -> str:
        if self._blocks:
            self._end_block(self._blocks[-1], is_last=True)
        self._end_reply(self._unsent_records())
        return self._drain()

    def _take(self, events: Iterable[Event]) -> None:
        for event in self._custom.unwrap(events):
            match event:
                case Started():
                    self.started = event
                case Reasoning() if self._request.extras.reasoning:
                    self._write("reasoning", event.text)
                case Text():
                    self._write("text", event.text)
                case CallOpened():
                    is_custom = self._custom.includes(event.choice, event.call)
                    self._open("custom" if is_custom else "call", event)
                case Arguments():
                    self._blocks[-1].pieces.append(event.text)
                case Decided():
                    self._flush(records=False)  # It decides what follows.
                    self._records.append(record_json(event))
                case Overridden():
                    self._overrides += map(asdict, event.overrides)
                case Finished():
                    self._records_early = False  # The last event is about to carry them.
                    self.finished = event

    def _write(self, kind: BlockKind, text: str) -> None:
        if not text:
            return
        if not self._blocks or self._blocks[-1].kind != kind:
            self._open(kind)
        self._blocks[-1].pieces.append(text)

    def _open(self, kind: BlockKind, call: CallOpened | None = None) -> None:
        if self._blocks:
            self._flush(records=False)
            self._end_block(self._blocks[-1], is_last=False)
        self._blocks.append(Block(len(self._blocks), kind, call))
        self._begin_block(self._blocks[-1])

    def _flush(self, records: bool) -> None:
        """Sends the open block's new text. With `records`, sends them even if there is none."""
        if not self._blocks:
            return
        block = self._blocks[-1]
        text, block.sent = "".join(block.pieces[block.sent :]), len(block.pieces)
        if text or (records and self._records_sent < len(self._records)):
            self._extend_block(block, text, self._unsent_records())

    def _unsent_records(self) -> Json:
        unsent, self._records_sent = self._records[self._records_sent :], len(self._records)
        return {"choice_logprobs": unsent} if unsent else {}

    def _unenforced(self) -> Json:
        reports = self._request.on_unsupported == "report"
        return {"unenforced": [*map(asdict, self.started.unenforced)]} if reports else {}

    def _verdict(self) -> Json:
        verdict = self._unenforced()
        if closure := self.finished.closure:
            verdict["closure"] = closure_json(closure)
        return verdict | ({"overrides": self._overrides} if self._overrides else {})

    def _all_records(self) -> Json:
        return {"choice_logprobs": self._records} if self._request.records else {}

    def _send(self, kind: str, **fields: object) -> None:
        self._outbox.append({"type": kind, **fields})

    def _drain(self) -> str:
        events, self._outbox = self._outbox, []
        return "".join(f"event: {event['type']}\ndata: {to_json(event)}\n\n" for event in events)
