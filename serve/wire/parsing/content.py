"""A message's content: a string, or parts of text and images as any of the APIs writes them."""

import re
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from serve.errors import ApiError
from serve.request import Image, Request
from serve.wire.parsing.fields import quoted

_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_IMAGE_TYPES = ("image", "image_url", "input_image")
_DATA_URL = re.compile(r"data:[^,]{0,256};base64,", re.IGNORECASE)


class Parts(NamedTuple):
    text: str = ""
    images: tuple[Image, ...] = ()


def read_parts(content: Any) -> Parts:
    if isinstance(content, str):
        return Parts(content)
    if not isinstance(content, list):
        raise ValueError("must be a string or a list of parts")
    texts, images = [], []
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _IMAGE_TYPES:
            images.append(_image(part))
            texts.append(images[-1].mark)
        elif not isinstance(kind, str) or kind not in _TEXT_FIELDS:
            raise ValueError(
                f"this server takes text and images, not a part of type {quoted(kind)}"
            )
        elif isinstance(text := part.get(_TEXT_FIELDS[kind]), str):
            texts.append(text)
        else:
            raise ValueError(f'a part of type "{kind}" needs a string "{_TEXT_FIELDS[kind]}"')
    return Parts("\n".join(texts), tuple(images))


Content = Annotated[Parts, PlainValidator(read_parts)]


def _image(part: dict[str, Any]) -> Image:
    source = part.get("source") or part.get("image_url")
    url, data = (
        (source.get("url"), source.get("data")) if isinstance(source, dict) else (source, None)
    )
    if isinstance(url, str) and (header := _DATA_URL.match(url)):
        data = url[header.end() :]
    data = data if isinstance(data, str) else None
    # The same in each turn, so that a conversation keeps to its replica.
    return Image(f"image{blake2b((data or '').encode(), digest_size=16).hexdigest()}", data)


def check_images(request: Request) -> Request:
    """What holds for any model. One that reads text only is told of a tool's image in a note."""
    for message in request.messages:
        if message.images and message.role not in ("user", "tool"):
            problem = f"only a user or a tool may send an image, not the {message.role}"
            raise ApiError(problem, code="invalid_image")
    if request.prompt_options.truncate_to and request.images:
        raise ApiError("a prompt with images cannot be truncated", "truncate_prompt_tokens")
    return request
