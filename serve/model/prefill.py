"""A thought that the client has written at the start of the turn that the model is to continue."""

from collections.abc import Callable
from dataclasses import dataclass

from serve.model.dialect import Thinking
from serve.request import Request


@dataclass(frozen=True)
class PrefilledThought:
    thinking: Thinking
    thought: str
    answer: str | None
    """None while the thought is open."""

    def after(self, new_turn: str, defuse: Callable[[str], str]) -> str:
        """It takes the place of any thought that the template opens, or leaves empty."""
        opener, closer = self.thinking.opener.strip(), self.thinking.closer.strip()
        for tag in (closer, opener):
            if new_turn.rstrip().endswith(tag):
                new_turn = new_turn.rstrip().removesuffix(tag)
        rest = "" if self.answer is None else closer + defuse(self.answer)
        return new_turn + opener + defuse(self.thought) + rest


def prefilled_thought(request: Request, thinking: Thinking | None) -> PrefilledThought | None:
    if not (thinking and request.continues_turn and request.messages):
        return None
    last, opener = request.messages[-1], thinking.opener.strip()
    text = last.text.lstrip()
    if last.role != "assistant" or not text.startswith(opener):
        return None
    thought, closed, answer = text.removeprefix(opener).partition(thinking.closer.strip())
    return PrefilledThought(thinking, thought, answer if closed else None)
