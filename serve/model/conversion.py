"""Converts a tokenizer that wraps tiktoken and has no `tokenizer.json`, as Kimi's does."""

from typing import Any


def as_fast(hf_tokenizer: Any) -> Any:
    """The same ids on the `tokenizers` library. Any other kind of tokenizer is left as it is."""
    encoding = getattr(hf_tokenizer, "model", None)
    if encoding is None or not hasattr(encoding, "_mergeable_ranks"):
        return hf_tokenizer
    from transformers import TokenizersBackend
    from transformers.convert_slow_tokenizer import TikTokenConverter

    added = encoding._special_tokens
    converter = TikTokenConverter(
        pattern=encoding._pat_str, extra_special_tokens=sorted(added, key=added.get)
    )
    converter.load_tiktoken_bpe = lambda _: encoding._mergeable_ranks
    return TokenizersBackend(tokenizer_object=converter.converted())
