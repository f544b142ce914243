"""Puts a request's images into its prompt, or a note in their place for a model that reads text."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Protocol

from serve.errors import ApiError
from serve.model.generic_prompt import ChatMessage
from serve.model.template import Template, chat_call
from serve.model.turns import Turn
from serve.request import Image, Request

LEFT_OUT = "(An image was left out here, because this model reads only text.)"

_MARK = "image[0-9a-f]{32}"
_PARTS = [{"type": "text", "text": "Look."}, {"type": "image"}]
_ASK: ChatMessage = {"role": "user", "content": "Hello."}
_CALL: ChatMessage = {
    "role": "assistant",
    "content": "",
    "tool_calls": [chat_call("call00000", "look", {})],
}


class Vision(Protocol):
    """What the engine offers for a model that reads images."""

    def placeholder(self, number: int) -> str:
        """The text that stands for a prompt's image, counted from 1."""

    def expand(
        self, tokens: list[int], images: Sequence[Image], salt: str | None
    ) -> tuple[list[int], Any]:
        """The prompt with room for each image, and what the engine is to put there."""


class ImagePlacer:
    def __init__(self, template: Template, vision: Vision | None) -> None:
        self._vision = vision
        result = {"role": "tool", "name": "look", "tool_call_id": "call00000"}
        probes = {"user": ([], {"role": "user"}), "tool": ([_ASK, _CALL], result)}
        self._take_parts = {
            role for role, probe in probes.items() if vision and _shows_images(template, *probe)
        }

    def place(self, messages: list[ChatMessage], request: Request) -> list[ChatMessage]:
        """Where the template has no way to show an image, vLLM's placeholder goes in the text."""
        marks, vision, numbers = {image.mark for image in request.images}, self._vision, count(1)
        if not marks:
            return messages
        if not vision and any(each.images and each.role != "tool" for each in request.messages):
            raise ApiError("this model reads text only, not images", code="invalid_image")

        def as_text(found: re.Match[str]) -> str:
            if found[0] not in marks:
                return found[0]
            return vision.placeholder(next(numbers)) if vision else LEFT_OUT

        def as_parts(text: str) -> Iterator[dict[str, str]]:
            start = 0
            for found in re.finditer(f"\n?({_MARK})\n?", text):
                if found[1] in marks:
                    yield from ({"type": "text", "text": text[start : found.start()]}, _PARTS[1])
                    start = found.end()
                    next(numbers)
            yield {"type": "text", "text": text[start:]}

        def placed(message: ChatMessage) -> ChatMessage:
            text = message["content"]
            if not text or not re.search(_MARK, text):
                return message
            if message["role"] in self._take_parts:
                return message | {"content": [p for p in as_parts(text) if p.get("text") != ""]}
            return message | {"content": re.sub(_MARK, as_text, text)}

        return list(map(placed, messages))


def images_in_order(turns: Sequence[Turn], request: Request) -> list[Image]:
    """As they stand in the prompt, where each result follows its call."""
    by_mark = {image.mark: image for image in request.images}
    texts = (text for turn in turns for text in (turn.text, *(call.result for call in turn.calls)))
    marks = (mark for text in texts for mark in re.findall(_MARK, text or ""))
    return [by_mark[mark] for mark in marks if mark in by_mark]


def _shows_images(template: Template, before: list[ChatMessage], message: ChatMessage) -> bool:
    without, shown = (
        template.probe([*before, message | {"content": parts}], [])
        for parts in (_PARTS[:1], _PARTS)
    )
    is_dumped = re.search(r"""["']type["']: ?["']image""", shown)
    return "Look." in shown and shown != without and not is_dumped
