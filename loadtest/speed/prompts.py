"""Prompts that find their prefix in a server's cache, and never their own earlier reply."""

import itertools
import random
import string
from collections.abc import Iterator

from loadtest.client.reply import Json

CHAT_PROMPTS = (
    "Write a long story about a lighthouse keeper who finds a map.",
    "Explain in detail how bread rises, step by step.",
    "Describe a year in the life of an oak tree, season by season.",
    "Write a long letter that thanks a neighbour for looking after a garden.",
)

# Short, common words, which tokenizers take as one token each.
_WORDS = "the of and to in it was for on with as at by from day year time way water house".split()  # noqa: SIM905


def tags() -> Iterator[str]:
    """Distinct endings, in the same order each time. A lone letter is one token to any model."""
    for length in itertools.count(3):
        for letters in itertools.product(string.ascii_lowercase, repeat=length):
            # The first letter changes soonest, so that neighbours share no more than strangers.
            yield f"\n\n(ref {' '.join(reversed(letters))})"


def with_tag(messages: list[Json], tag: str) -> list[Json]:
    *earlier, last = messages
    content = last.get("content") or ""
    if isinstance(content, list):
        return [*earlier, last | {"content": [*content, {"type": "text", "text": tag}]}]
    return [*earlier, last | {"content": f"{content}{tag}"}]


def padding(tokens: int, seed: int) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=tokens))


def with_padding(messages: list[Json], tokens: int) -> list[Json]:
    """The padding comes first, so that every padded case shares it in the cache."""
    notes = f"Ignore these notes: {padding(tokens, seed=0)}."
    first, *rest = messages
    if first.get("role") == "system" and isinstance(first.get("content"), str):
        return [first | {"content": f"{notes}\n\n{first['content']}"}, *rest]
    return [{"role": "system", "content": notes}, *messages]
