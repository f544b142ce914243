"""How an automaton is named and packed for storage."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version

import zstandard

FORMAT_VERSION = 1
_MAGIC = b"callseal-automaton/%d\n" % FORMAT_VERSION
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_XGRAMMAR_VERSION = version("xgrammar")


def in_syntax(syntax: str, definition: str) -> str:
    """A client's own grammar, to be sent in place of EBNF. Its first line says how to read it."""
    return f"#{syntax}\n{definition}"


def automaton_key(ebnf: str, vocabulary_fingerprint: str) -> str:
    """The EBNF is canonical and holds the argument syntax, so it stands for the shape."""
    parts = [str(FORMAT_VERSION), _XGRAMMAR_VERSION, vocabulary_fingerprint, ebnf]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Entry:
    key: str
    payload: bytes
    """XGrammar's JSON, compressed."""

    @classmethod
    def compress(cls, key: str, serialised: str) -> "Entry":
        return cls(key, zstandard.compress(serialised.encode()))

    def decompress(self) -> str:
        return zstandard.decompress(self.payload).decode()

    def pack(self) -> bytes:
        return _MAGIC + self._checksum() + self.payload

    @classmethod
    def unpack(cls, key: str, stored: bytes) -> "Entry | None":
        """None if the bytes are damaged, of another format, or were stored for another key."""
        entry = cls(key, stored[len(_MAGIC) + _CHECKSUM_BYTES :])
        return entry if entry.pack() == stored else None

    def _checksum(self) -> bytes:
        return hashlib.sha256(self.key.encode() + self.payload).digest()
