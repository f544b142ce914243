"""Gathers a history that comes in pieces into the messages that a chat template expects."""

from collections.abc import Iterable
from dataclasses import replace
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
        images = tuple(image for piece in run for image in piece.images)
        messages.append(
            Message(role, text, calls=calls, reasoning=reasoning or None, images=images)
        )
    return tuple(messages)


def check_open_turn(request: Request) -> Request:
    """An assistant's turn with no text yet is a new one. Some templates would leave it out."""
    if not request.continues_turn or not request.messages:
        return request
    *earlier, last = request.messages
    if last.calls:
        message = "messages ends with a call, which cannot be continued; add the call's result"
        raise ApiError(message, "messages")
    if request.answer_schema is not None and last.text.lstrip().startswith(("{", "[")):
        message = "a format covers the whole answer, so the last turn cannot begin that answer"
        raise ApiError(message, "messages")
    if last.text or last.role != "assistant":
        return request
    if not earlier:
        raise ApiError("messages holds no content", "messages")
    options = replace(request.prompt_options, ending="new_turn")
    return replace(request, messages=tuple(earlier), prompt_options=options)
