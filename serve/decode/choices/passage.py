"""A reply up to some point, split into tokens as the model usually splits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from serve.decode.forced import ForcedTokens
from serve.decode.plan import Target
from serve.model.dialects import Dialect
from serve.model.tokenizer import Tokenizer

_OPEN_TOKENS = 8


@dataclass(frozen=True)
class Passage:
    tokenizer: Tokenizer
    forced: ForcedTokens
    dialect: Dialect
    fixed: tuple[int, ...] = ()
    """The tokens through the last marker, which no later text can change."""
    text: bytes = b""

    def tokens(self, more: bytes = b"") -> tuple[int, ...]:
        return (*self.fixed, *self.tokenizer.encode_bytes(self.text + more))

    def plus(self, text: bytes) -> "Passage":
        return replace(self, text=self.text + text)

    def shortened(self) -> "Passage":
        """The same, with all but the end of a long text fixed, so that adding to it is cheap."""
        tokens = self.tokenizer.encode_bytes(self.text)
        for keep in range(_OPEN_TOKENS, min(2 * _OPEN_TOKENS, len(tokens))):
            text = b"".join(self.tokenizer.vocabulary.tokens[token] for token in tokens[-keep:])
            if self.tokenizer.encode_bytes(text) == tokens[-keep:]:
                return replace(self, fixed=(*self.fixed, *tokens[:-keep]), text=text)
        return self

    def marker(self, marker: str) -> "Passage":
        token = self.forced.markers.get(marker.encode())
        if token is None:
            return self.plus(marker.encode())
        return replace(self, fixed=(*self.tokens(), token), text=b"")

    def before_opener(self, tokens: Sequence[int], last: bytes) -> "Passage":
        """Prose that the model sampled as `tokens`, and then `last`, which ends in an opener."""
        opener, fixed = self.dialect.opener.encode(), list(tokens)
        while len(last) < len(opener):
            last = self.forced.spell(fixed.pop()) + last
        return replace(self, fixed=tuple(fixed), text=last.removesuffix(opener))

    def before_name(self) -> "Passage":
        return self.marker(self.dialect.opener).plus(self.dialect.before_name.encode())

    def before_document(self, target: Target) -> "Passage":
        if target.tool is None:
            return self
        return self.before_name().plus(f"{target.tool}{target.lead}".encode())

    def after_call(self, target: Target, arguments: bytes) -> "Passage":
        """Where another call would open."""
        call = self.before_document(target).plus(arguments + target.tail.encode())
        return call.marker(self.dialect.closer).plus(self.dialect.between_calls.encode())
