"""Turns forced text into the tokens that the model would have used for it."""

from serve.decode.alphabet import Alphabet
from serve.decode.masks import TokenIndex
from serve.decode.positions import InDocument
from serve.decode.trail import Trail
from serve.model.dialects import Dialect, Thinking
from serve.model.tokenizer import Tokenizer

_MOST_HELD_BACK = 3


class ForcedTokens:
    def __init__(
        self,
        tokenizer: Tokenizer,
        index: TokenIndex,
        dialect: Dialect,
        thinking: Thinking | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._index = index
        around_thinking = (thinking.opener, thinking.closer, thinking.after) if thinking else ()
        self.alphabet = Alphabet(tokenizer, (*dialect.texts, *around_thinking))
        self.markers = {text.encode(): token for text, token in self.alphabet.markers.items()}
        """The dialect's markers that are single tokens in this vocabulary."""
        self._marker_texts = {token: text for text, token in self.markers.items()}

    def spell(self, token: int) -> bytes:
        """As in a text answer, but a marker shows even where the tokenizer would hide it."""
        return self._marker_texts.get(token) or self._tokenizer.spell(token)

    def legal_markers(self, trail: Trail) -> list[int]:
        if isinstance(trail.position, InDocument):
            return []
        return [token for spare, token in self.alphabet.tokens.items() if trail.admits(spare)]

    def take_all(self, trail: Trail) -> list[int]:
        tokens = self.alphabet.encode(bytes(trail.unread))
        trail.mark_read(len(trail.unread))
        return tokens

    def take(self, trail: Trail, at_least: int) -> list[int]:
        """Takes the unread text as tokens, save for a tail that a longer token could span.

        Appending ` "` would deny the model its usual ` "/` or ` "$`, and it writes worse after
        a split that it never saw in training. The first `at_least` bytes are always taken."""
        tokens = self.alphabet.encode(bytes(trail.unread))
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
