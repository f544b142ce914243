"""A request's messages as chat turns, each call followed by its result and sharing its id."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import pydantic_core

from serve.model.dialect import Dialect
from serve.request import Message, PastCall


@dataclass
class Call:
    id: str
    name: str
    arguments: dict[str, Any] | str
    """Text if the client sent anything but a JSON object."""
    result: str | None = None


@dataclass(frozen=True)
class Turn:
    role: str
    """Has "tool" only for a result that answers no call."""
    text: str
    name: str | None = None
    reasoning: str | None = None
    calls: list[Call] = field(default_factory=list)

    def joined(self, later: "Turn") -> "Turn":
        return replace(later, text=paragraphs((self.text, later.text)))


def paragraphs(texts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, texts))


def read_turns(
    messages: Iterable[Message], dialect: Dialect, defuse: Callable[[Any], Any]
) -> list[Turn]:
    """Most templates match results to calls by their order, and clients send them in any."""
    turns = []
    waiting = _Waiting()
    indexes = count()
    for message in _whole_replies(messages):
        text = defuse(message.text)
        if message.role == "tool" and (answered := waiting.take(message.answers_call)):
            answered.result = text
            continue
        if message.role == "assistant" and not message.calls:
            waiting = _Waiting()  # The model has moved on, so a late result stays where it is.
        calls = [_read_call(call, next(indexes), dialect, defuse) for call in message.calls]
        waiting.add(message.calls, calls)
        name, reasoning = defuse([message.name, message.reasoning])
        turns.append(Turn(message.role, text, name, reasoning, calls))
    return turns


def _whole_replies(messages: Iterable[Message]) -> Iterator[Message]:
    """Some clients split one reply into a message for each call, and another for its text."""
    pieces: list[Message] = []
    for message in messages:
        if message.role == "assistant" and (pieces or message.calls):
            pieces.append(message)
            continue
        if message.role == "tool" and len(pieces) > 1:
            whole = replace(
                pieces[0],
                text=paragraphs(piece.text for piece in pieces),
                calls=tuple(call for piece in pieces for call in piece.calls),
                reasoning=paragraphs(piece.reasoning for piece in pieces) or None,
            )
            pieces = [whole]
        yield from (*pieces, message)
        pieces = []
    yield from pieces


class _Waiting:
    """Calls without a result. Ids may repeat, since some servers number each reply's from 0."""

    def __init__(self) -> None:
        self._calls: dict[str | None, deque[Call]] = {}

    def add(self, sent: tuple[PastCall, ...], calls: list[Call]) -> None:
        by_id: dict[str | None, deque[Call]] = defaultdict(deque)
        for past, call in zip(sent, calls, strict=True):
            by_id[past.id].append(call)
            by_id[None].append(call)
        self._calls |= by_id

    def take(self, call_id: str | None) -> Call | None:
        queue = self._calls.get(call_id or None)
        while queue:
            if (call := queue.popleft()).result is None:
                return call
        return None


def _read_call(call: PastCall, index: int, dialect: Dialect, defuse: Callable[[Any], Any]) -> Call:
    try:
        arguments = pydantic_core.from_json(call.arguments.strip() or "null")
    except ValueError:
        arguments = call.arguments  # Another server's broken call is still history.
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else call.arguments
    name = defuse(call.name)
    # Nine letters and digits are what Mistral insists on, and they suit the others.
    return Call(dialect.id_of(name, index) or f"call{index:05}", name, defuse(arguments))
