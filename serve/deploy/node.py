"""What a deployment takes from the node that it lands on: secrets, and the model's files."""

import asyncio
import fcntl
import os
from pathlib import Path

from serve.config import ModelConfig, ServerConfig
from serve.engine.flags import read_flags
from serve.engine.lora_files import find_adapters
from serve.engine.platform import installed_device, prepare_process, share_cores
from serve.errors import StartupError
from serve.model.hub import find_model
from serve.settings.secrets import require_key, with_keys_from


def with_secrets(config: ServerConfig) -> ServerConfig:
    """For the ingress, which must not come up open on a node that was given no key."""
    if config.on_cluster:
        config = with_keys_from(os.environ, config)
        require_key(config, "the ingress's node has no API key")
    return config


def store_directory(config: ServerConfig) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return config.store_directory or Path(cache, "callseal")


def mark_warm(file: Path) -> None:
    """The lock ends with the process, however that ends."""
    fcntl.flock(os.open(file, os.O_RDONLY | os.O_CREAT), fcntl.LOCK_SH)


async def prepare_replica(config: ModelConfig, on_cluster: bool) -> ModelConfig:
    """Call it before anything imports torch."""
    flags = read_flags(config.engine_flags)
    workers = flags.workers(config.tensor_parallel_size)
    if on_cluster and config.placement.cpus >= 1:  # Its share of the node is known.
        share_cores(int(config.placement.cpus), workers)
    prepare_process(config.replicas.most * workers)
    if config.device not in ("auto", installed_device()):
        raise StartupError(
            f"the device is {config.device}, but the replica's node has vLLM's "
            f"{installed_device()} build; change `device`, or `placement`"
        )
    if not on_cluster:
        return config
    folder = await asyncio.to_thread(find_model, config.model, flags.revision)
    adapters = await asyncio.to_thread(find_adapters, config.adapters, folder)
    return config.model_copy(update={"model": str(folder), "adapters": adapters})
