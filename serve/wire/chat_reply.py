"""Renders events as chat completion chunks. A buffered reply is all of them in one."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from serve.errors import ApiError
from serve.events import (
    LEAST_LOGPROB,
    Arguments,
    CallOpened,
    Decided,
    Event,
    Failed,
    Finished,
    Logprob,
    Overridden,
    Reasoning,
    Started,
    Text,
    Usage,
)
from serve.request import Request
from serve.wire.rendering import (
    Json,
    closure_json,
    new_id,
    output_tokens,
    record_json,
    to_json,
    token_details,
)

__all__ = ["ChatReply", "Json", "error_body"]

_DONE = "data: [DONE]\n\n"


@dataclass
class _Change:
    """What a run of events did to one choice."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    opened: dict[int, CallOpened] = field(default_factory=dict)
    arguments: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    logprobs: list[Logprob] = field(default_factory=list)
    records: list[Decided] = field(default_factory=list)
    finished: Finished | None = None


class ChatReply:
    def __init__(
        self,
        request: Request,
        model: str,
        unenforced: Sequence[Json] = (),
        include_usage: bool = False,
    ) -> None:
        self._include_usage = include_usage
        self._request = request
        self._header = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }
        self._skipped = list(unenforced)
        self._prompt_tokens = 0
        self._usages: dict[int, Usage] = {}
        self._overrides: dict[int, list[Json]] = defaultdict(list)

    @property
    def _unenforced(self) -> Json:
        return {"unenforced": self._skipped} if self._request.on_unsupported == "report" else {}

    def buffered(self, events: Iterable[Event]) -> str:
        return to_json(self.completion(events))

    def opening(self, started: Started) -> str:
        self._collect([started])
        return _data(*self.opening_chunks())

    def progress(self, events: Iterable[Event]) -> str:
        return _data(*self.chunks(events))

    def keep_alive(self) -> str:
        unfinished = [index for index in range(self._request.choices) if index not in self._usages]
        return _data(*(self._chunk(index, {}, _Change()) for index in unfinished[:1]))

    def ending(self) -> str:
        return _data(self.usage_chunk()) + _DONE if self._include_usage else _DONE

    def failure(self, error: ApiError) -> str:
        return _data(error_body(error)) + _DONE

    def completion(self, events: Iterable[Event]) -> Json:
        choices = []
        for index, change in sorted(self._collect(events).items()):
            message: Json = {"role": "assistant", "content": "".join(change.text)}
            message |= _thinking(change)
            if calls := [_call(change, call) for call in change.arguments]:
                message |= {"content": message["content"] or None, "tool_calls": calls}
            records: Json = {"choice_logprobs": []} if self._request.records else {}
            choices.append({"index": index, "message": message, **records, **self._trailer(change)})
        body = {"object": "chat.completion", "choices": choices, "usage": self._usage()}
        return self._header | body | self._unenforced

    def opening_chunks(self) -> list[Json]:
        delta = {"role": "assistant", "content": ""}
        return [
            self._chunk(index, delta, _Change()) | self._unenforced
            for index in range(self._request.choices)
        ]

    def chunks(self, events: Iterable[Event]) -> list[Json]:
        chunks = []
        for index, change in self._collect(events).items():
            deltas = [_thinking(change)] if change.reasoning else []
            deltas += [{"content": "".join(change.text)}] if change.text else []
            # One call to a chunk: some clients read only the first entry.
            for call in sorted({*change.opened, *change.arguments}):
                deltas.append({"tool_calls": [{"index": call, **_call(change, call)}]})
            if change.records:  # Ahead of the text that they decide.
                chunks.append(self._chunk(index, {}, _Change(records=change.records)))
            chunks += [self._chunk(index, delta, _Change()) for delta in deltas]
            if change.logprobs or change.finished:
                chunks.append(self._chunk(index, {}, replace(change, records=[])))
        return chunks

    def usage_chunk(self) -> Json:
        body = {"object": "chat.completion.chunk", "choices": [], "usage": self._usage()}
        return self._header | body

    def _chunk(self, index: int, delta: Json, change: _Change) -> Json:
        choice = {"index": index, "delta": delta, **self._trailer(change)}
        return self._header | {"object": "chat.completion.chunk", "choices": [choice]}

    def _collect(self, events: Iterable[Event]) -> dict[int, _Change]:
        changes: dict[int, _Change] = defaultdict(_Change)
        for event in events:
            match event:
                case Started():
                    self._prompt_tokens = event.prompt_tokens
                    self._skipped += map(asdict, event.unenforced)
                case Text():
                    changes[event.choice].text.append(event.text)
                case Reasoning():
                    changes[event.choice].reasoning.append(event.text)
                case CallOpened():
                    changes[event.choice].opened[event.call] = event
                case Arguments():
                    changes[event.choice].arguments[event.call].append(event.text)
                case Logprob():
                    changes[event.choice].logprobs.append(event)
                case Decided():
                    changes[event.choice].records.append(event)
                case Overridden():
                    self._overrides[event.choice] += map(asdict, event.overrides)
                case Finished():
                    changes[event.choice].finished = event
                    self._usages[event.choice] = event.usage
                case Failed():
                    raise event.error
        return changes

    def _trailer(self, change: _Change) -> Json:
        entries = [_logprob_entry(logprob) for logprob in change.logprobs]
        finished = change.finished
        trailer: Json = {
            "logprobs": {"content": entries} if entries else None,
            "finish_reason": finished and finished.reason,
        }
        if change.records:
            trailer["choice_logprobs"] = [record_json(record) for record in change.records]
        if finished and finished.closure:
            trailer["closure"] = closure_json(finished.closure)
        if finished and (overrides := self._overrides[finished.choice]):
            trailer["overrides"] = overrides
        return trailer

    def _usage(self) -> Json:
        usages = self._usages.values()
        completion = output_tokens(usages)
        return {
            "prompt_tokens": self._prompt_tokens,
            "completion_tokens": completion,
            "total_tokens": self._prompt_tokens + completion,
            "prompt_tokens_details": {"cached_tokens": self._usages[0].cached_tokens},
            "completion_tokens_details": token_details(usages),
        }


def error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {
        "error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    }


def _call(change: _Change, call: int) -> Json:
    arguments = "".join(change.arguments.get(call, ()))
    if (opened := change.opened.get(call)) is None:
        return {"function": {"arguments": arguments}}
    return {
        "id": opened.id or new_id("call"),
        "type": "function",
        "function": {"name": opened.name, "arguments": arguments},
    }


def _thinking(change: _Change) -> Json:
    """Under both of the names that clients look for."""
    text = "".join(change.reasoning)
    return {"reasoning": text, "reasoning_content": text} if text else {}


def _data(*payloads: Json) -> str:
    return "".join(f"data: {to_json(payload)}\n\n" for payload in payloads)


def _logprob_entry(event: Logprob) -> Json:
    def entry(token: bytes, logprob: float) -> Json:
        text = token.decode(errors="replace")
        return {"token": text, "logprob": max(LEAST_LOGPROB, logprob), "bytes": list(token)}

    top = [entry(token, logprob) for token, logprob in event.top if math.isfinite(logprob)]
    return entry(event.token, event.logprob) | {"top_logprobs": top}
