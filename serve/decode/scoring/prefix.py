"""A reply up to some point, split into tokens as the model usually splits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from serve.decode.plan import Target
from serve.matching.jump import JumpForward
from serve.model.dialect import Dialect
from serve.model.tokenizer import Tokenizer

_OPEN_TOKENS = 8


@dataclass(frozen=True)
class ScoringPrefix:
    tokenizer: Tokenizer
    jump: JumpForward
    dialect: Dialect
    fixed: tuple[int, ...] = ()
    """The tokens that no later text can change."""
    text: bytes = b""
    first_index: int = 0
    """In the conversation, before this reply."""
    calls: int = 0
    thought: tuple[int, ...] = ()
    """The tokens ahead of the model's choice between calling and answering."""

    def tokens(self, more: bytes = b"") -> tuple[int, ...]:
        return (*self.fixed, *self.jump.codec.encode(self.text + more))

    def plus(self, text: bytes) -> "ScoringPrefix":
        return replace(self, text=self.text + text)

    def shortened(self) -> "ScoringPrefix":
        """The same, with all but the end of a long text fixed, so that adding to it is cheap."""
        codec = self.jump.codec
        tokens = codec.encode(self.text)
        for keep in range(_OPEN_TOKENS, min(2 * _OPEN_TOKENS, len(tokens))):
            text = b"".join(map(codec.spell, tokens[-keep:]))
            if codec.encode(text) == tokens[-keep:]:
                return replace(self, fixed=(*self.fixed, *tokens[:-keep]), text=text)
        return self

    def marker(self, marker: str) -> "ScoringPrefix":
        """Adds some of the dialect's own text."""
        return self.plus(self.jump.codec.pack(marker))

    def through(self, tokens: Sequence[int]) -> "ScoringPrefix":
        return replace(self, fixed=tuple(tokens), text=b"")

    def after_thought(self, tokens: Sequence[int]) -> "ScoringPrefix":
        return replace(self.through(tokens), thought=tuple(tokens))

    def before_opener(
        self, tokens: Sequence[int], last: bytes, opener: bytes | None
    ) -> "ScoringPrefix":
        """Prose that the model sampled as `tokens`, and then `last`, which ends in an opener."""
        opener, fixed = opener or self.dialect.opener.encode(), list(tokens)
        while len(last) < len(opener):
            last = self.jump.spell(fixed.pop()) + last
        last, space = last.removesuffix(opener), self.dialect.before_calls.encode()
        while fixed and len(last) < len(space) and self.jump.spell(fixed[-1])[-1:].isspace():
            last = self.jump.spell(fixed.pop()) + last
        prefix = self.through(fixed).plus(last.removesuffix(space))
        unforced = self.dialect.optional_opener and opener == self.dialect.opener.encode()
        return prefix.marker(self.dialect.opener) if unforced else prefix

    def before_name(self) -> "ScoringPrefix":
        return self.marker(self.dialect.opening(self.calls, self.first_index))

    def before_document(self, target: Target) -> "ScoringPrefix":
        if target.tool is None:
            return self
        named = self.before_name().plus(target.tool.encode())
        return named.marker(self.dialect.after_name(self.first_index + self.calls))

    def after_call(self, target: Target, arguments: bytes) -> "ScoringPrefix":
        """Where another call would open."""
        call = self.before_document(target).plus(target.as_written(arguments))
        ended = call.marker(self.dialect.ending + self.dialect.between_calls)
        return replace(ended, calls=self.calls + 1)
