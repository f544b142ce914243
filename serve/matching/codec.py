"""Spells a reply in bytes, in which each of the dialect's control tokens is one spare byte.

UTF-8 never uses those bytes. So a marker can be neither typed into an argument nor pieced
together from ordinary tokens, and the rest of the decoder needs no other notion of one.
"""

import re
from collections.abc import Callable, Iterable

from serve.errors import StartupError
from serve.model.dialect import INDEX, Dialect
from serve.model.tokenizer import Tokenizer

SPARE_BYTES = bytes((0xC0, 0xC1, *range(0xF5, 0xFF)))
SPARE = re.compile(b"([%s])" % SPARE_BYTES)


class SpecialTokenCodec:
    def __init__(self, tokenizer: Tokenizer, texts: Iterable[str]) -> None:
        """`texts` is all the framing that will be packed."""
        self._tokenizer = tokenizer
        control = sorted(tokenizer.control_ids, key=len, reverse=True)
        self._marker = re.compile("|".join(map(re.escape, control)) or "(?!)")
        used = dict.fromkeys(marker for text in texts for marker in self._marker.findall(text))
        if len(used) > len(SPARE_BYTES):
            raise StartupError(
                f"the dialect uses {len(used)} control tokens, and at most {len(SPARE_BYTES)} fit"
            )
        self._spare = {marker: SPARE_BYTES[n : n + 1] for n, marker in enumerate(used)}
        self.markers = {marker: tokenizer.control_ids[marker] for marker in used}
        self.tokens = {self._spare[marker]: token for marker, token in self.markers.items()}
        """Each marker's token, by its spare byte."""
        self._bytes = {token: spare for spare, token in self.tokens.items()}

    def pack(self, framing: str) -> bytes:
        """Not for text from a client or the model, in which a marker's spelling is only text."""
        packed, start = b"", 0
        for marker in self._marker.finditer(framing):
            packed += framing[start : marker.start()].encode() + self._spare[marker[0]]
            start = marker.end()
        return packed + framing[start:].encode()

    def spell(self, token: int) -> bytes:
        """Empty for a token that is legal nowhere."""
        text = self._tokenizer.vocabulary.tokens[token]
        return self._bytes.get(token) or (b"" if SPARE.search(text) else text)

    def encode(self, packed: bytes) -> list[int]:
        tokens: list[int] = []
        for piece in filter(None, SPARE.split(packed)):
            marker = self.tokens.get(piece)
            tokens += self._tokenizer.encode_bytes(piece) if marker is None else (marker,)
        return tokens


def around_arguments(dialect: Dialect, pack: Callable[[str], bytes]) -> tuple[bytes, bytes]:
    """The framing on each side that a tool's automaton includes, since tokens span those edges.

    No token spans a marker, and an automaton must not depend on the call's index."""
    lead = SPARE.split(pack(dialect.before_arguments.rpartition(INDEX)[2]))[-1]
    return lead, SPARE.split(pack(dialect.after_arguments))[0]
