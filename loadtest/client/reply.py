"""A chat completion, put together from its stream."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

from pydantic import BaseModel

Json = dict[str, Any]

_OUTPUT_FIELDS = ("content", "tool_calls", "reasoning", "reasoning_content")


def check_sendable(fields: Json) -> Json:
    """Raises ValueError for the numbers that parsers let in, and no request can carry."""
    try:
        json.dumps(fields, allow_nan=False)
    except ValueError:
        raise ValueError("JSON has no NaN or infinity; give a finite number") from None
    return fields


class Usage(BaseModel):
    """Token counts. Each is None where the server does not report it."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    forced_tokens: int | None = None
    sampled_tokens: int | None = None

    @property
    def chosen_tokens(self) -> int | None:
        """Those that count against the budget."""
        total = self.completion_tokens
        return None if total is None else total - (self.forced_tokens or 0)

    @classmethod
    def from_wire(cls, usage: Json) -> Self:
        prompt = usage.get("prompt_tokens_details") or {}
        completion = usage.get("completion_tokens_details") or {}
        return cls.model_validate(completion | prompt | usage)


class Repair(BaseModel, frozen=True):
    kind: str
    call: int | None = None
    pointer: str | None = None
    tool: str | None = None


class Withheld(BaseModel, frozen=True):
    name: str | None = None
    arguments: str = ""


class Closure(BaseModel, frozen=True):
    """What a server says it did to finish a reply that was cut short."""

    reason: str | None = None
    repairs: list[Repair] = []
    overrun_tokens: int = 0
    withheld: list[Withheld] = []


class Override(BaseModel, frozen=True):
    """A place where a server says that the schema forbade what the model wanted."""

    tool: str | None = None
    pointer: str = ""
    keyword: str = ""
    wanted: Any = None


@dataclass(frozen=True)
class Piece:
    """Text, and how many seconds after the request began it arrived."""

    seconds: float
    text: str


@dataclass
class Call:
    name: str = ""
    pieces: list[Piece] = field(default_factory=list)

    @property
    def arguments(self) -> str:
        return "".join(piece.text for piece in self.pieces)


@dataclass
class Reply:
    pieces: list[Piece] = field(default_factory=list)
    calls: dict[int, Call] = field(default_factory=dict)
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    error: str | None = None
    error_code: str | None = None
    seconds: float = 0.0
    first_output: float | None = None
    """When the first text or tool name arrived."""
    filled: set[str] = field(default_factory=set)
    """Pointers to what the server says it made up, in the first call or the formatted answer."""
    arrivals: list[float] = field(default_factory=list)
    """When each chunk arrived that carried output or ended the reply."""
    closure: Closure | None = None
    overrides: list[Override] = field(default_factory=list)
    choice_logprobs: list[Json] = field(default_factory=list)

    @property
    def refused(self) -> bool:
        """Whether the error is the server declining to deliver a value that the schema bent."""
        return self.error_code == "value_overridden"

    @property
    def dropped(self) -> list[str]:
        """The tools whose cut calls the server dropped or withheld."""
        closure = self.closure or Closure()
        dropped = [repair.tool or "" for repair in closure.repairs if repair.kind == "dropped"]
        return dropped + [each.name for each in closure.withheld if each.name]

    @property
    def pauses(self) -> list[float]:
        """The seconds between arrivals. The wait for the first is not a pause."""
        return [later - earlier for earlier, later in pairwise(self.arrivals)]

    @property
    def content(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    def add(self, chunk: Json, seconds: float) -> None:
        """Take in a streamed chunk, or a buffered reply as the only chunk."""
        if usage := chunk.get("usage"):
            self.usage = Usage.from_wire(usage)
        for choice in chunk.get("choices") or ():
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or choice.get("message") or {}
            if self.first_output is None and (delta.get("content") or delta.get("tool_calls")):
                self.first_output = seconds
            if choice.get("finish_reason") or any(map(delta.get, _OUTPUT_FIELDS)):
                self.arrivals.append(seconds)
            if closure := choice.get("closure"):
                self._add_closure(Closure.model_validate(closure))
            self.overrides += map(Override.model_validate, choice.get("overrides") or ())
            self.choice_logprobs += choice.get("choice_logprobs") or ()
            if text := delta.get("content"):
                self.pieces.append(Piece(seconds, text))
            for position, entry in enumerate(delta.get("tool_calls") or ()):
                call = self.calls.setdefault(entry.get("index", position), Call())
                function = entry.get("function") or {}
                call.name = function.get("name") or call.name
                if text := function.get("arguments"):
                    call.pieces.append(Piece(seconds, text))

    def _add_closure(self, closure: Closure) -> None:
        self.closure = closure
        for repair in closure.repairs:
            in_first = not (repair.call or repair.tool)
            if repair.kind == "filled" and in_first and repair.pointer is not None:
                self.filled.add(repair.pointer)
