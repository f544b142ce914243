"""Reads events as changes to choices, which is how chat and plain completions lay out a reply."""

import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from serve.errors import ApiError
from serve.events import (
    LEAST_LOGPROB,
    Arguments,
    CallOpened,
    Decided,
    Event,
    Finished,
    Logprob,
    Overridden,
    Reasoning,
    Started,
    Text,
    Token,
    Tokenized,
    Usage,
)
from serve.request import Request
from serve.wire.parsing.choices import ChoicesRequest
from serve.wire.parsing.custom_tools import CustomCalls
from serve.wire.rendering.reply import (
    Json,
    closure_json,
    error_body,
    output_tokens,
    record_json,
    to_json,
    to_json_in_pieces,
    token_details,
)

_DONE = "data: [DONE]\n\n"


@dataclass
class Change:
    """What a run of events did to one choice."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    opened: dict[int, CallOpened] = field(default_factory=dict)
    arguments: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    tokens: list[int] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    records: list[Decided] = field(default_factory=list)
    finished: Finished | None = None


class ChoicesReply(ABC):
    id_prefix: str
    whole_object: str
    chunk_object: str
    started: Started

    def __init__(self, request: Request, body: ChoicesRequest) -> None:
        self._request = request
        self._include_usage = body.stream_options.include_usage
        self._header = {
            "id": f"{self.id_prefix}-{body.request_id or uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": request.model,
        }
        self._each_prompt = body.n
        self._custom = CustomCalls(request)
        self.started = Started(0)
        self._tokens: Counter[int] = Counter()
        self._usages: dict[int, Usage] = {}
        self._overrides: dict[int, list[Json]] = defaultdict(list)

    @abstractmethod
    def _whole(self, index: int, change: Change) -> Json:
        """A choice of a buffered reply."""

    @abstractmethod
    def _opening(self, index: int) -> Json | None:
        """The first piece of a streamed choice."""

    @abstractmethod
    def _pieces(self, index: int, change: Change) -> Iterator[Json]:
        """At least one, so that a change of nothing makes a keep-alive."""

    def _about_request(self) -> Json:
        """What a reply, or its first chunks, say beside the choices."""
        reports = self._request.on_unsupported == "report"
        return {"unenforced": [*map(asdict, self.started.unenforced)]} if reports else {}

    def buffered(self, events: Iterable[Event]) -> str:
        choices = [self._whole(*each) for each in sorted(self._collect(events).items())]
        body = {"object": self.whole_object, "choices": choices, "usage": self._usage()}
        may_be_long = self._request.sampling.top_logprobs is not None or self.started.prompts
        write = to_json_in_pieces if may_be_long else to_json
        return write(self._header | body | self._about_request())

    def opening(self, started: Started) -> str:
        self.started = started
        pieces, about = map(self._opening, range(self._request.choices)), self._about_request()
        return _data(self._chunk(piece) | about for piece in pieces if piece)

    def progress(self, events: Iterable[Event]) -> str:
        changes = self._collect(events).items()
        return _data(self._chunk(piece) for each in changes for piece in self._pieces(*each))

    def keep_alive(self) -> str:
        unfinished = [index for index in range(self._request.choices) if index not in self._usages]
        return _data(self._chunk(next(self._pieces(i, Change()))) for i in unfinished[:1])

    def ending(self) -> str:
        last = {"object": self.chunk_object, "choices": [], "usage": self._usage()}
        return _data([self._header | last] * self._include_usage) + _DONE

    def failure(self, error: ApiError) -> str:
        return _data([error_body(error)]) + _DONE

    def _chunk(self, piece: Json) -> Json:
        chunk = self._header | {"object": self.chunk_object, "choices": [piece]}
        if not self._request.extras.token_counts:
            return chunk
        exact = self._usages.get(piece["index"])
        written = output_tokens([exact]) if exact else self._tokens[piece["index"]]
        return chunk | {"usage": self._counts(written)}

    def _collect(self, events: Iterable[Event]) -> dict[int, Change]:
        changes: dict[int, Change] = defaultdict(Change)
        extras = self._request.extras
        for event in self._custom.unwrap(events):
            match event:
                case Started():
                    self.started = event
                case Text():
                    changes[event.choice].text.append(event.text)
                case Reasoning() if extras.reasoning:
                    changes[event.choice].reasoning.append(event.text)
                case CallOpened():
                    changes[event.choice].opened[event.call] = event
                case Arguments():
                    changes[event.choice].arguments[event.call].append(event.text)
                case Token():
                    self._tokens[event.choice] += 1
                    if extras.token_ids:
                        changes[event.choice].tokens.append(event.id)
                case Logprob():
                    changes[event.choice].logprobs.append(event)
                case Decided():
                    changes[event.choice].records.append(event)
                case Overridden():
                    self._overrides[event.choice] += map(asdict, event.overrides)
                case Finished():
                    changes[event.choice].finished = event
                    self._usages[event.choice] = event.usage
        return changes

    def _trailer(self, change: Change) -> Json:
        finished = change.finished
        trailer: Json = {"finish_reason": finished and finished.reason}
        if self._request.extras.token_ids:
            trailer["token_ids"] = change.tokens
        if change.records:
            trailer["choice_logprobs"] = [record_json(record) for record in change.records]
        if finished:
            trailer["stop_reason"] = finished.stop_string or finished.stop_token
        if finished and finished.closure:
            trailer["closure"] = closure_json(finished.closure)
        if finished and (overrides := self._overrides[finished.choice]):
            trailer["overrides"] = overrides
        return trailer

    def _no_records(self) -> Json:
        return {"choice_logprobs": []} if self._request.records else {}

    def _usage(self) -> Json:
        usages = self._usages
        firsts = range(0, self._request.choices, self._each_prompt)
        return self._counts(output_tokens(usages.values())) | {
            "prompt_tokens_details": {
                "cached_tokens": sum(usages[i].cached_tokens for i in firsts)
            },
            "completion_tokens_details": token_details(usages.values()),
        }

    def _counts(self, written: int) -> Json:
        read = self.started.prompt_tokens
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def token_text(token: bytes) -> str:
    return token.decode(errors="replace")


def ranked_json(prompt: Tokenized) -> list[Json | None]:
    """vLLM's `prompt_logprobs`."""
    positions = (
        {
            str(token.id): {
                "logprob": max(LEAST_LOGPROB, token.logprob),
                "rank": token.rank,
                "decoded_token": token_text(token.token),
            }
            for token in position
        }
        for position in prompt.logprobs[1:]
    )
    return [None, *positions]


def _data(payloads: Iterable[Json]) -> str:
    return "".join(f"data: {to_json(payload)}\n\n" for payload in payloads)
