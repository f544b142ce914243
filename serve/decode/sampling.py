"""Keeps sampling settings meaningful across the requests of one reply."""

import hashlib
from collections import Counter
from dataclasses import replace

from serve.request import Sampling

MAX_LOGIT_BIAS = 500
_MOST_PENALISED = 500  # With the above, under the 1,024 biases that vLLM's GPU runner can hold.


def reseed(sampling: Sampling, label: str) -> Sampling:
    """An independent stream of noise that still follows from the client's seed."""
    if sampling.seed is None:
        return sampling
    digest = hashlib.sha256(f"{sampling.seed}/{label}".encode()).digest()
    return replace(sampling, seed=int.from_bytes(digest[:7]))


def is_penalised(sampling: Sampling) -> bool:
    return bool(sampling.presence_penalty or sampling.frequency_penalty)


def repeats_by_seed(sampling: Sampling) -> bool:
    return sampling.seed is not None and sampling.temperature != 0


def tolerates_late_masks(sampling: Sampling) -> bool:
    """Logprobs, and the noise that a seed fixes, must not depend on what the caches held."""
    return sampling.top_logprobs is None and not repeats_by_seed(sampling)


def masks_values(sampling: Sampling) -> bool:
    """Logprobs are taken after the exact mask. Otherwise restricted values are left unmasked."""
    return sampling.top_logprobs is not None


def carry_penalties(sampling: Sampling, chosen: Counter[int]) -> Sampling:
    """The penalties for the next token, as biases: vLLM would count forced tokens too."""
    if not is_penalised(sampling):
        return sampling
    bias = dict(sampling.logit_bias)
    for token, count in chosen.most_common(_MOST_PENALISED):
        penalty = sampling.presence_penalty + sampling.frequency_penalty * count
        bias[token] = bias.get(token, 0.0) - penalty
    return replace(sampling, logit_bias=bias, presence_penalty=0.0, frequency_penalty=0.0)
