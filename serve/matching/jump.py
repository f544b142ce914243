"""Turns forced text into the tokens that the model would have used for it."""

from functools import lru_cache

from serve.matching.codec import SpecialTokenCodec
from serve.matching.matcher import CallMatcher
from serve.matching.outline_states import LOST
from serve.matching.trie import TokenTrie
from serve.model.dialect import Dialect, Thinking
from serve.model.tokenizer import Tokenizer

_MOST_HELD_BACK = 3
_RUNS_KEPT = 2**14
_SHORT_RUN_BYTES = 128


class JumpForward:
    def __init__(
        self,
        tokenizer: Tokenizer,
        trie: TokenTrie,
        dialect: Dialect,
        thinking: Thinking | None,
    ) -> None:
        self._tokenizer = tokenizer
        self._trie = trie
        around_thinking = (thinking.opener, thinking.closer, thinking.after) if thinking else ()
        self.codec = SpecialTokenCodec(tokenizer, (*dialect.texts, *around_thinking))
        # Keys and framing come again in every call.
        self._encode_short = lru_cache(_RUNS_KEPT)(self.codec.encode)
        self._marker_texts = {token: text.encode() for text, token in self.codec.markers.items()}

    def spell(self, token: int) -> bytes:
        """As in a text answer, but a marker shows even where the tokenizer would hide it."""
        return self._marker_texts.get(token) or self._tokenizer.spell(token)

    def mask(self, matcher: CallMatcher) -> bytes:
        markers = [token for spare, token in self.codec.tokens.items() if matcher.admits(spare)]
        return self._trie.mask(bytes(matcher.unread), matcher.state, markers)

    def take_all(self, matcher: CallMatcher) -> list[int]:
        tokens = self._encode(bytes(matcher.unread))
        matcher.mark_read(len(matcher.unread))
        return tokens

    def take(self, matcher: CallMatcher, at_least: int = 0) -> list[int]:
        """Takes the unread text as tokens, save for a tail that a longer token could span.

        This is token healing: appending ` "` would deny the model its usual ` "/` or ` "$`, and it
        writes worse after a split that it never saw in training. The first `at_least` bytes are
        always taken."""
        tokens = self._encode(bytes(matcher.unread))
        keep, held_back, tail = len(tokens), 0, b""
        # Under `minimum: 0`, appending a space would hide that the model wants ` -`.
        state = LOST if matcher.leaves_to_model else matcher.state
        for count, token in enumerate(reversed(tokens[-_MOST_HELD_BACK:]), start=1):
            spelling = self._tokenizer.vocabulary.tokens[token]
            tail = spelling + tail
            if not spelling or not matcher.unread.endswith(tail, at_least):
                break
            if self._trie.spans_edge(tail, state):
                keep, held_back = len(tokens) - count, len(tail)
        matcher.mark_read(len(matcher.unread) - held_back)
        return tokens[:keep]

    def _encode(self, run: bytes) -> list[int]:
        short = len(run) <= _SHORT_RUN_BYTES
        return list(self._encode_short(run)) if short else self.codec.encode(run)
