"""From layers to the config."""

from collections.abc import Sequence

from serve.config import Launch, ServerConfig, SharedConfig
from serve.model.families import DIALECTS
from serve.settings.checks import KEYS, check_keys, validate
from serve.settings.layers import Layer, merge, source
from serve.settings.models import path_of, read_models
from serve.settings.secrets import tidy_secrets


def load(layers: Sequence[Layer]) -> tuple[ServerConfig, Launch]:
    """It reads calibrations, and no model."""
    for layer in layers:
        check_keys(layer, KEYS)
    values = merge(layers)
    own_dialects = [dialect.name for dialect in validate(SharedConfig, values, layers).dialects]
    models = read_models(layers, [*own_dialects, *DIALECTS])
    if isinstance(store := values.get("store_directory"), str):
        values["store_directory"] = path_of("store_directory", store, layers)
    config = validate(ServerConfig, values | {"models": models}, layers)
    redis_source = source(layers, ("redis_url",)).name(("redis_url",))
    return tidy_secrets(config, redis_source), validate(Launch, values, layers)
