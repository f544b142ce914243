"""Tokenises a prompt by the segments between its control tokens, and remembers them.

Each turn of an agent repeats its tools and its history, so only the newest messages cost time.
"""

import threading
from array import array
from collections.abc import Sequence
from hashlib import blake2b

from cachetools import LRUCache, cached

from serve.model.tokenizer import Tokenizer

_CACHED_TOKENS = 2**23  # Four bytes each.
_ENTRY_TOKENS = 128  # What an empty entry weighs.


class TokenCache:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._control = frozenset(tokenizer.control_ids.values())
        known: LRUCache[bytes, Sequence[int]] = LRUCache(
            _CACHED_TOKENS, lambda ids: len(ids) + _ENTRY_TOKENS
        )
        self._recall = cached(known, key=_digest, lock=threading.Lock())(self._tokenise)

    def encode(self, pieces: Sequence[str], salt: str | None) -> list[int]:
        """`pieces` has text and control tokens in turn, with text at both ends.

        Nothing is shared between salts, or timing would tell one client what another has sent."""
        controls = ["", *pieces[1::2], ""]
        ids: list[int] = []
        for before, text, after in zip(controls, pieces[::2], controls[1:], strict=False):
            if text:
                ids += self._recall(before, text, after, salt)
            if after:
                ids.append(self._tokenizer.control_ids[after])
        return ids

    def _tokenise(self, before: str, text: str, after: str, _salt: str | None) -> Sequence[int]:
        # With its neighbours, since a control token may swallow the spaces beside it.
        ids = self._tokenizer.encode_markup(before + text + after)
        inner = ids[bool(before) : len(ids) - bool(after)]
        first, last = (self._ids_of(control) for control in (before, after))
        if ids != [*first, *inner, *last] or not self._control.isdisjoint(inner):
            inner = self._tokenizer.encode_text(text)  # A client typed a control token.
        return array("I", inner)

    def _ids_of(self, control: str) -> list[int]:
        return [self._tokenizer.control_ids[control]] if control else []


def _digest(*texts: str | None) -> bytes:
    return blake2b(repr(texts).encode()).digest()
