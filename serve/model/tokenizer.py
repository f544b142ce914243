"""Text to tokens and back, keeping control tokens apart from the text that spells them."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import tokenizers
import xgrammar

from grammar_service.vocabulary import Vocabulary
from serve.errors import StartupError
from serve.model.conversion import as_fast

# Tokenizers often leave `<tool_call>` and its kind unmarked, so tags count as control tokens too.
_TAG = re.compile(r"<.+>|\[.+\]|｜.+｜")


def read_vocabulary(hf_tokenizer: Any, size: int, stop_ids: Iterable[int]) -> Vocabulary:
    hf_tokenizer, stops = as_fast(hf_tokenizer), sorted(stop_ids)
    if not hasattr(hf_tokenizer, "backend_tokenizer") or not stops:
        raise StartupError("the model needs a tokenizer.json and an end-of-sequence token")
    info = xgrammar.TokenizerInfo.from_huggingface(
        hf_tokenizer, vocab_size=size, stop_token_ids=stops
    )
    control = {*_control_tokens(hf_tokenizer), *stops}
    tokens = (b"" if id_ in control else token for id_, token in enumerate(info.decoded_vocab))
    return Vocabulary(tuple(tokens), tuple(stops))


def _control_tokens(hf_tokenizer: Any) -> dict[int, Any]:
    added = hf_tokenizer.backend_tokenizer.get_added_tokens_decoder()
    return {id_: t for id_, t in added.items() if t.special or _TAG.fullmatch(t.content)}


class Tokenizer:
    def __init__(self, hf_tokenizer: Any, vocabulary: Vocabulary) -> None:
        hf_tokenizer = as_fast(hf_tokenizer)
        self.vocabulary = vocabulary
        control = _control_tokens(hf_tokenizer)
        self.control_ids: dict[str, int] = {t.content: id_ for id_, t in control.items()}
        self._visible = {id_: t.content.encode() for id_, t in control.items() if not t.special}
        self._control = {id_: t.content.encode() for id_, t in control.items()}
        self._ids = {token: id_ for id_, token in enumerate(vocabulary.tokens) if token}
        self.longest_token = max(map(len, [*self._ids, *self.control_ids]))

        definition = json.loads(hf_tokenizer.backend_tokenizer.to_str())
        definition |= {"truncation": None, "padding": None}
        self._with_control = tokenizers.Tokenizer.from_str(json.dumps(definition))
        for added in definition["added_tokens"]:
            added["special"] = added["id"] in control
        if (definition["pre_tokenizer"] or {}).get("type") == "Metaspace":
            definition["pre_tokenizer"]["prepend_scheme"] = "never"
        self._text_only = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._text_only.encode_special_tokens = True

    def spell(self, token_id: int) -> bytes:
        """What the token adds to a text answer."""
        return self.vocabulary.tokens[token_id] or self._visible.get(token_id, b"")

    def spell_any(self, token_id: int) -> bytes:
        """Special tokens too."""
        return self.vocabulary.tokens[token_id] or self._control.get(token_id, b"")

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._with_control.decode_batch([ids], skip_special_tokens=False)[0]
        return text

    def name(self, token_id: int) -> str:
        return self._with_control.id_to_token(token_id) or ""

    def with_special_tokens(self, ids: list[int]) -> list[int]:
        """Between those that the tokenizer puts around any text, such as the one that begins it."""
        probe = self._with_control.encode("a")
        own = [at for at, added in enumerate(probe.special_tokens_mask) if not added]
        return [*probe.ids[: own[0]], *ids, *probe.ids[own[-1] + 1 :]]

    def encode_markup(self, markup: str) -> list[int]:
        """Encodes a rendered prompt, in which control tokens are meant as such."""
        return _encode(self._with_control, markup)

    def encode_text(self, text: str) -> list[int]:
        return _encode(self._text_only, text)

    def encode_bytes(self, data: bytes) -> list[int]:
        """Tokens that spell exactly these bytes, split the model's usual way where possible."""
        ids = self.encode_text(data.decode(errors="ignore"))
        if b"".join(self.vocabulary.tokens[id_] for id_ in ids) == data:
            return ids
        # The bytes begin or end inside a character, or the tokenizer normalised them.
        return self._encode_longest_first(data)

    def _encode_longest_first(self, data: bytes) -> list[int]:
        ids = []
        start = 0
        while start < len(data):
            end = min(len(data), start + self.longest_token)
            while end > start + 1 and data[start:end] not in self._ids:
                end -= 1
            if data[start:end] in self._ids:  # Some vocabularies lack a few bytes.
                ids.append(self._ids[data[start:end]])
            start = end
        return ids


def _encode(tokenizer: Any, text: str) -> list[int]:
    # Unlike `encode`, the batch call releases the GIL.
    ids: list[int] = tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids
    return ids
