"""Cuts a tokenizer down, since a row of 100,000 logits costs a CPU more than a tiny model does."""

import json
from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer
from transformers import TokenizersBackend

from loadtest.errors import BenchError


def load_tokenizer(source: str) -> Any:
    try:
        # Not AutoTokenizer: the class that a model names may put its own rules in the file's place.
        tokenizer = TokenizersBackend.from_pretrained(source)
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        reason = str(error).strip().partition("\n")[0]
        raise BenchError(f"cannot load a tokenizer from {source}: {reason}") from None
    backend = tokenizer.backend_tokenizer
    if (type(backend.model).__name__, type(backend.decoder).__name__) != ("BPE", "ByteLevel"):
        raise BenchError(f"{source} has no byte-level BPE tokenizer, which is needed")
    if not (tokenizer.chat_template and tokenizer.eos_token):
        raise BenchError(f"{source} has no chat template, or no end-of-sequence token")
    return tokenizer


def cut_down(tokenizer: Any, texts: Iterable[str]) -> Any:
    """Splits `texts` as `tokenizer` does, and can still spell any other text."""
    used = {token for text in texts for token in tokenizer.tokenize(text)}
    # The merges that build a token pass only through its substrings.
    needed = {t[start:end] for t in used for end in range(len(t) + 1) for start in range(end)}
    definition = json.loads(tokenizer.backend_tokenizer.to_str())
    model, added = definition["model"], definition["added_tokens"]
    kept = [token for token in model["vocab"] if len(token) == 1 or token in needed]
    ids = {t: id_ for id_, t in enumerate(dict.fromkeys(kept + [a["content"] for a in added]))}
    merges = [pair for pair in model["merges"] if all(t in ids for t in (*pair, "".join(pair)))]
    model |= {"vocab": ids, "merges": merges}
    definition["added_tokens"] = [token | {"id": ids[token["content"]]} for token in added]
    definition["post_processor"] = None  # It may hold old ids, and a chat template needs none.
    return TokenizersBackend(
        tokenizer_object=Tokenizer.from_str(json.dumps(definition)),
        chat_template=tokenizer.chat_template,
        bos_token=tokenizer.bos_token,
        eos_token=tokenizer.eos_token,
    )
