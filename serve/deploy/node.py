"""What a deployment takes from the node that it lands on: secrets, and the model's files."""

import asyncio
import os

from serve.config import ServerConfig
from serve.engine.flags import read_flags
from serve.engine.platform import prepare_process
from serve.model.hub import find_model
from serve.settings.secrets import read_secrets, require_key


def with_secrets(config: ServerConfig) -> ServerConfig:
    """For the ingress, which must not come up open on a node that was given no key."""
    if not config.on_cluster:
        return config
    if not config.api_keys:
        found = read_secrets(os.environ)
        keys = {"api_key": found.api_key, "more_api_keys": found.more_api_keys}
        config = config.model_copy(update=keys)
    require_key(config, "the ingress's node has no API key")
    return config


async def prepare_replica(config: ServerConfig) -> ServerConfig:
    """Call it before anything imports torch."""
    flags = read_flags(config.engine_flags)
    prepare_process(config.replicas.most * flags.workers(config.tensor_parallel_size))
    if not config.on_cluster:
        return config
    folder = await asyncio.to_thread(find_model, config.model, flags.revision)
    return config.model_copy(update={"model": str(folder)})
