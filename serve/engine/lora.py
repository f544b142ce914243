"""Sizes an engine for its LoRA adapters, and loads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from vllm.config.lora import MaxLoRARanks
from vllm.lora.request import LoRARequest

from serve.engine.lora_files import rank_of
from serve.errors import ApiError, StartupError

_MOST_IN_A_BATCH = 8  # Each takes device memory, whether or not it is in use.


def lora_flags(adapters: Mapping[str, str]) -> list[str]:
    """Those that the operator's own, coming later, override."""
    if not adapters:
        return []
    needed = max(rank_of(Path(folder)) for folder in adapters.values())
    ranks = get_args(MaxLoRARanks)
    rank = min((rank for rank in ranks if rank >= max(needed, 8)), default=max(ranks))
    at_once = min(len(adapters), _MOST_IN_A_BATCH)
    return ["--enable-lora", f"--max-lora-rank={rank}", f"--max-loras={at_once}"]


def keep_in_memory(parsed: Any, adapters: Mapping[str, str]) -> None:
    """Or one that was pushed out would be read from disk again while the batch waits."""
    if adapters and not parsed.enable_lora:
        raise StartupError("--no-enable-lora cannot be used with adapters; leave one out")
    parsed.max_cpu_loras = parsed.max_cpu_loras or max(len(adapters), parsed.max_loras)


class Adapters:
    def __init__(self, folders: Mapping[str, str]) -> None:
        numbered = enumerate(folders.items(), 1)
        self._by_name = {name: LoRARequest(name, id_, folder) for id_, (name, folder) in numbered}

    async def load(self, llm: Any) -> None:
        """At the start, since one that failed to load for a request would end the engine."""
        for name, adapter in self._by_name.items():
            try:
                await llm.add_lora(adapter)
            except Exception as error:  # A worker's error arrives as a plain one, with its text.
                raise StartupError(f"adapter {name!r}: vLLM cannot load it: {error}") from None

    def find(self, name: str | None) -> Any:
        if name and name not in self._by_name:  # An update has reached the ingress first.
            message = f"the adapter {name!r} is not on every replica yet; try again shortly"
            raise ApiError(message, "model", "unavailable", status=503)
        return self._by_name[name] if name else None
