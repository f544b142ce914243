"""A tokenizer in the manner of Kimi's: the model's own Python code around tiktoken."""

import json
from pathlib import Path

import tiktoken
from transformers import PreTrainedTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

PATTERN = r"\p{Han}+| ?[\p{L}&&[^\p{Han}]]+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class WrappedTiktoken(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "ranks.json"}  # noqa: RUF012

    def __init__(self, vocab_file, control, **settings):
        self._ids = json.loads(Path(vocab_file).read_bytes())
        byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
        ranks = {bytes(map(byte_of.get, token)): rank for token, rank in self._ids.items()}
        added = {text: len(ranks) + offset for offset, text in enumerate(control)}
        self.model = tiktoken.Encoding(
            "wrapped", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=added
        )
        self._ids |= added
        self._tokens = list(self._ids)
        super().__init__(**settings)

    @property
    def vocab_size(self):
        return len(self._ids)

    def get_vocab(self):
        return self._ids

    def encode(self, text, **_):
        return self.model.encode(text, allowed_special="all")

    def decode(self, token_ids, **_):
        return self.model.decode(token_ids)

    def _convert_token_to_id(self, token):
        return self._ids.get(token)

    def _convert_id_to_token(self, index):
        return self._tokens[index]
