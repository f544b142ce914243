"""Clients that cut a string by UTF-16 units send half of an emoji, which is no character."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from serve.errors import ApiError
from serve.wire.parsing.fields import LONGEST_QUOTE

_HIGH, _LOW = r"\\u[dD][89abAB][0-9a-fA-F]{2}", r"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_LONE = re.compile(f"{_HIGH}(?!{_LOW})|{_LOW}(?<!{_HIGH}{_LOW})")
_PROSE = {"messages", "input", "prompt", "system", "instructions", "metadata"}
_LABELS = {"description", "title"}


def parse_mended(text: str, parse: Callable[[str], Any]) -> Any:
    """In prose a lone surrogate becomes U+FFFD. Elsewhere, as in a pattern, it is refused."""
    if not _SURROGATE.search(text):
        return parse(text)
    plain = text.replace("\\\\", r"\u005c")  # So that every backslash begins an escape.
    mended, count = _LONE.subn(r"\\ufffd", plain)
    if not count:
        return parse(text)
    fields = parse(mended)
    for path in _differences(fields, parse(_LONE.sub(r"\\ufffc", plain)), ()):
        place = ".".join(map(str, path))[:LONGEST_QUOTE]
        message = f"the body is not valid JSON: {place or 'a key'} has a lone surrogate"
        raise ApiError(message, place or None, "invalid_json")
    return fields


def _differences(one: Any, other: Any, path: tuple[str | int, ...]) -> Iterator[tuple[Any, ...]]:
    if path and (path[0] in _PROSE or (path[-1] in _LABELS and isinstance(one, str))):
        return
    if isinstance(one, dict) and one.keys() == other.keys():
        for key, value in one.items():
            yield from _differences(value, other[key], (*path, key))
    elif isinstance(one, list):
        for index, value in enumerate(one):
            yield from _differences(value, other[index], (*path, index))
    elif one != other:
        yield path
