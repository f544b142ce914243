"""A model's tokens as bytes: all that an automaton needs to know about the model."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Vocabulary:
    tokens: tuple[bytes, ...]
    """One entry per logit. Control tokens are empty, which keeps them out of documents."""
    stop_ids: tuple[int, ...]

    @cached_property
    def fingerprint(self) -> str:
        """Hashes the content, since XGrammar loads any automaton whose vocabulary size fits."""
        content = json.dumps([[token.hex() for token in self.tokens], self.stop_ids])
        return hashlib.sha256(content.encode()).hexdigest()
