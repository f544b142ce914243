"""A version for each deployment, so that an update restarts only those that it changes.

Ray gives a whole application one version. A new replica count would then reload every model."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from serve.config import ModelConfig, ServerConfig, SharedConfig

_PACKAGES = ("closer", "grammar_service", "serve")

# Ray applies these to running replicas, or restarts the one deployment that they place.
_RAYS_OWN = {
    *("replicas", "autoscaling", "placement", "surge_percent", "health", "drain_seconds"),
    *("ingress_replicas", "ingress_autoscaling", "ingress_placement"),
    *("grammar_replicas", "grammar_autoscaling", "grammar_placement"),
}
_ENGINES_OWN = {
    *("engine_flags", "tensor_parallel_size", "device", "warm_file"),
    *("chat_template", "template_defaults"),
}
_INGRESS_OWN = {
    *("max_running", "max_queued", "limits", "allow_unauthenticated"),
    *("on_override", "on_unsupported", "cors"),
}
_GRAMMARS_OWN = {"store_directory", "redis_url"}


def ingress_version(config: ServerConfig) -> str:
    unread = _RAYS_OWN | _ENGINES_OWN | _GRAMMARS_OWN
    shared = config.model_dump(exclude=unread | {"models"})
    return _digest([shared, *(model.model_dump(exclude=unread) for model in config.models)])


def replica_version(model: ModelConfig, shared: SharedConfig) -> str:
    return _digest([each.model_dump(exclude=_RAYS_OWN | _INGRESS_OWN) for each in (model, shared)])


def grammar_version(config: ServerConfig) -> str:
    return _digest(config.model_dump(include=_GRAMMARS_OWN))


def _digest(settings: Any) -> str:
    text = json.dumps([_code(), settings], sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


@cache
def _code() -> str:
    root = Path(__file__).parents[2]
    files = sorted(file for package in _PACKAGES for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
