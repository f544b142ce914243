"""Which replica should take a request: the one with its prefix, unless that one is overloaded."""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import takewhile

from serve.request import Request

# A replica is overloaded past this multiple of the mean load, plus a few requests.
_IMBALANCE = 1.25
_SLACK = 2
_RAW_OPENING = 2048  # Characters or tokens of a prompt that has no turns.


def conversation_key(request: Request) -> str:
    """Hashes all that precedes the model's first turn, which every later turn repeats.

    That is more than a system prompt, so conversations that share only that still spread."""
    opening = takewhile(lambda message: message.role != "assistant", request.messages)
    raw = (str(prompt[:_RAW_OPENING]) for prompt in request.prompts[:1])
    digest = blake2b(digest_size=8)
    for text in (request.cache_salt or "", *raw, *(message.text for message in opening)):
        digest.update(text.encode(errors="surrogatepass") + b"\0")
    return digest.hexdigest()


def preferred_replica(key: str, loads: Mapping[str, int]) -> str:
    """Rendezvous hashing: every ingress agrees without being told, and when a replica comes or
    goes, only its own conversations move."""
    most = _IMBALANCE * sum(loads.values()) / len(loads) + _SLACK
    willing = (replica for replica, load in loads.items() if load <= most)
    return max(willing, key=lambda replica: blake2b(f"{key} {replica}".encode()).digest())
