"""Gathers a history that comes in pieces into the messages that a chat template expects."""

from collections.abc import Iterable
from itertools import groupby

from serve.request import Message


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
