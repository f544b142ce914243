"""Keeps a client's text from becoming a control token, whatever the template does with it.

A sentinel, which is a secret word, is put inside anything that could become one. The control
tokens still whole after rendering are the template's own. The sentinels come out before encoding.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from serve.model.token_cache import TokenCache
from serve.model.tokenizer import Tokenizer

_BRACKETS = "<["


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


class SpecialTokenEscaper:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._sentinel = f"q{secrets.token_hex(6)}"  # With one q, it cannot overlap itself.
        spellings = tokenizer.control_ids
        self._cache = TokenCache(tokenizer)
        self._control = re.compile(f"({_any_of(spellings)})")
        # Some templates put a schema's keys in brackets, and would make `<think>` of "think".
        insides = _any_of(s[1:-1] for s in spellings if s[0] in _BRACKETS and s[1:-1])
        self._inside = re.compile(rf"(?:{insides})(?:[>\]]|\Z)")
        self._unbracketed = re.compile(_any_of(s for s in spellings if s[0] not in _BRACKETS))
        self._risky = re.compile(rf"{_any_of(_BRACKETS)}|{self._unbracketed.pattern}")

    def escape(self, value: Any) -> Any:
        if isinstance(value, str):  # Few of a schema's many short strings need one.
            needs_one = self._risky.search(value) or self._inside.match(value)
            return self._escape_text(value) if needs_one else value
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.escape(item) for item in value]
        return value

    def _escape_text(self, value: str) -> str:
        text = self._unbracketed.sub(lambda found: self._after_first(found[0]), value)
        # Every bracket, because a template may cut text out or add some and so finish a token.
        for bracket in _BRACKETS:
            text = text.replace(bracket, bracket + self._sentinel)
        return self._sentinel + text if self._inside.match(value) else text

    def unescape(self, markup: str) -> str:
        return markup.replace(self._sentinel, "")

    def encode(self, markup: str, salt: str | None = None) -> list[int]:
        return self._cache.encode(list(map(self.unescape, self._control.split(markup))), salt)

    def slice_lengths(self, markup: str, size: int) -> Iterator[int]:
        """The tokens in each `size` characters. Each cut may add a few."""
        text = self.unescape(markup)
        for start in range(0, len(text), size):
            yield len(self._tokenizer.encode_markup(text[start : start + size]))

    def _after_first(self, text: str) -> str:
        return text[0] + self._sentinel + text[1:]
