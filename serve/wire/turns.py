"""Gathers a history that comes in pieces into the messages that a chat template expects."""

from collections.abc import Iterable
from itertools import groupby

from serve.errors import ApiError
from serve.request import Message, Request


def gather(pieces: Iterable[Message]) -> tuple[Message, ...]:
    """Joins neighbours of one role, such as a turn's thinking, text and calls."""
    messages: list[Message] = []
    for role, neighbours in groupby(pieces, lambda piece: piece.role):
        run = list(neighbours)
        if role == "tool":
            messages += run
            continue
        text = "\n".join(piece.text for piece in run if piece.text)
        calls = tuple(call for piece in run for call in piece.calls)
        reasoning = "\n".join(piece.reasoning for piece in run if piece.reasoning)
        messages.append(Message(role, text, calls=calls, reasoning=reasoning or None))
    return tuple(messages)


def check_open_turn(request: Request) -> Request:
    if request.prompt_options.ending == "open_turn" and any(m.calls for m in request.messages[-1:]):
        message = "messages ends with a call, which cannot be continued; add the call's result"
        raise ApiError(message, "messages")
    return request
