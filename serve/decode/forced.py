"""Turns forced text into the tokens that the model would have used for it."""

import re

from serve.decode.masks import TokenIndex
from serve.decode.positions import InDocument
from serve.decode.trail import Trail
from serve.model.dialects import Dialect
from serve.model.tokenizer import Tokenizer

_MOST_HELD_BACK = 3


class ForcedTokens:
    def __init__(self, tokenizer: Tokenizer, index: TokenIndex, dialect: Dialect) -> None:
        self._tokenizer = tokenizer
        self._index = index
        self.markers = {
            marker.encode(): tokenizer.control_ids[marker]
            for marker in (dialect.opener, dialect.closer)
            if marker in tokenizer.control_ids
        }
        """The dialect's markers that are single tokens in this vocabulary."""
        self._marker_texts = {token: text for text, token in self.markers.items()}
        self._marker = re.compile(b"|".join(map(re.escape, self.markers)) or b"(?!)")

    def spell(self, token: int) -> bytes:
        """As in a text answer, but a marker shows even where the tokenizer would hide it."""
        return self._marker_texts.get(token) or self._tokenizer.spell(token)

    def legal_markers(self, trail: Trail) -> list[int]:
        if isinstance(trail.position, InDocument):
            return []
        return [token for text, token in self.markers.items() if trail.admits(text)]

    def take_all(self, trail: Trail) -> list[int]:
        tokens = self._encode(trail)
        trail.mark_read(len(trail.unread))
        return tokens

    def take(self, trail: Trail, at_least: int) -> list[int]:
        """Takes the unread text as tokens, save for a tail that a longer token could span.

        Appending ` "` would deny the model its usual ` "/` or ` "$`, and it writes worse after
        a split that it never saw in training. The first `at_least` bytes are always taken."""
        tokens = self._encode(trail)
        keep, held_back, tail = len(tokens), 0, b""
        for count, token in enumerate(reversed(tokens[-_MOST_HELD_BACK:]), start=1):
            spelling = self._tokenizer.vocabulary.tokens[token]
            tail = spelling + tail
            if not spelling or not trail.unread.endswith(tail, at_least):
                break
            if self._index.spans_edge(tail, trail.position):
                keep, held_back = len(tokens) - count, len(tail)
        trail.mark_read(len(trail.unread) - held_back)
        return tokens[:keep]

    def _encode(self, trail: Trail) -> list[int]:
        text = bytes(trail.unread)
        tokens: list[int] = []
        start = 0
        for match in self._marker.finditer(text):
            if trail.unread_framing[match.start()]:  # In an argument it is only text.
                tokens += self._tokenizer.encode_bytes(text[start : match.start()])
                tokens.append(self.markers[match[0]])
                start = match.end()
        return tokens + self._tokenizer.encode_bytes(text[start:])
