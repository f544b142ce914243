"""Guesses how a document goes on, for the engine to check in the step that it takes anyway.

Keys mostly come in their declared order, and values are mostly copied from the conversation.
A guess never changes what the model writes: only tokens that it samples too are kept.
"""

from collections.abc import Iterator

import closer
from serve.decode.draft import Draft
from serve.decode.engine import Guessed
from serve.decode.forced import ForcedTokens
from serve.decode.quoting import Conversation
from serve.decode.trail import Trail
from serve.model.tokenizer import Tokenizer

_MOST_GUESSED = 24
_GUESSED_A_STEP = 96
"""Shared among the replies in progress: in a full batch a step is cheap, and a token is not."""
_MOST_BYTES = 256
_MOST_OPTIONS = 64
_TOKEN_BYTES = 64


def guess_length(replies: int) -> int:
    return min(_MOST_GUESSED, _GUESSED_A_STEP // replies)


class Guesser:
    def __init__(
        self, conversation: Conversation, tokenizer: Tokenizer, forced: ForcedTokens
    ) -> None:
        self._conversation = conversation
        self._tokenizer = tokenizer
        self._forced = forced

    def guess(
        self, trail: Trail, draft: Draft, most: int, choices: int
    ) -> tuple[Guessed, ...] | None:
        """At most `most` tokens, of which at most `choices` are not forced.

        None inside a long value that is copied from nowhere."""
        recent = bytes(draft.text[-_MOST_BYTES:])
        if draft.cursor.open_ended and (value := draft.open_value):
            rest = self._conversation.rest_of(value)
            if rest is None:
                return None
            text, whole = self._onward(draft, draft.cursor.copy(), recent, rest)
        else:
            cursor, written = draft.since_last_branch()
            text, whole = self._onward(draft, cursor, recent[: -len(written) or None], written)
            text = text[len(written) :]
        if whole:  # A token may span the edge between the document and its framing.
            text += draft.target.tail.encode()
        guessed: list[Guessed] = []
        for token in self._spell(trail.fork(), text):
            choices -= not token.forced
            if choices < 0 or len(guessed) == most:
                # The token after a guess is the model's, so a guess must not end in forced text.
                while token.forced:
                    token = guessed.pop()
                break
            guessed.append(token)
        return tuple(guessed)

    def _onward(
        self, draft: Draft, cursor: closer.Cursor, before: bytes, begun: bytes
    ) -> tuple[bytes, bool]:
        """The likeliest text that starts with `begun`, and whether it ends the document."""
        text = bytearray()
        while len(text) < _MOST_BYTES and not (cursor.complete and len(text) >= len(begun)):
            left = begun[len(text) :]
            listed = b"" if draft.target.schema.is_large else self._listed(cursor, left)
            more = listed or left[:1] or self._next(cursor, before + text)
            if not more or not cursor.feed(more):
                return bytes(text), False
            text += more
        return bytes(text), cursor.complete

    def _listed(self, cursor: closer.Cursor, begun: bytes) -> bytes:
        """The first key that is left, or a value that the conversation names."""
        if decision := cursor.decision():
            for option in decision.options[:_MOST_OPTIONS]:
                text = option.texts[0]
                named = decision.kind == "key" or self._conversation.mentions(option.value)
                if named and text.startswith(begun[: len(text)]):
                    return text
        return b""

    def _next(self, cursor: closer.Cursor, written: bytes) -> bytes:
        legal = cursor.legal_bytes()
        if len(legal) == 1:
            return legal
        if b"\\" in legal:  # Inside a string.
            return b""
        number = self._conversation.unused_number(written)
        if cursor.place == "gap" or written.endswith((b"[", b"{")):
            return b"" if b'"' in legal else number
        # Where the model is free to stop, it goes on while it has a number left to place.
        ways = (b",", b"}", b"]") if number else (b"}", b"]", b",")
        return next((way for way in ways if way in legal), b"")

    def _spell(self, trail: Trail, text: bytes) -> Iterator[Guessed]:
        """The tokens that the decode loop would take, if the model wanted to write `text`."""
        left = bytes(trail.unread) + text
        while left:
            token = self._tokenizer.encode_bytes(left[:_TOKEN_BYTES])[0]
            spelling = self._tokenizer.vocabulary.tokens[token]
            if trail.match(spelling)[0] < len(spelling) or trail.more_is_forced or trail.ended:
                return
            yield Guessed(token, forced=False)
            written = len(trail.unread)
            trail.mark_read(len(spelling))
            yield from (Guessed(token, forced=True) for token in self._forced.take(trail, 0))
            left = left[written - len(trail.unread) :]
