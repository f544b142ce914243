"""Builds the Ray Serve application from a config."""

from pathlib import Path
from typing import Any

from ray import serve as ray_serve

from serve.config import ModelConfig, ServerConfig
from serve.deploy import options, versions
from serve.deploy.grammars import Grammars
from serve.deploy.ingress import Ingress
from serve.deploy.ray_internals import pin_version
from serve.deploy.replica import Replica
from serve.settings.models import deployment_names

_NO_KEYS: dict[str, Any] = {"api_key": None, "more_api_keys": ()}
_NO_REDIS = {"redis_url": None}


def build_app(config: ServerConfig, replica: type = Replica, handover: Path | None = None) -> Any:
    """`handover` is that of a `Listener` on this machine, to take the place of Ray's proxy."""
    chosen = options.ingress_options(config, proxied=not handover)
    ingress = ray_serve.deployment(Ingress).options(**chosen)
    if replica is Replica:  # The versions know nothing of another class's code.
        pin_version(ingress, versions.ingress_version(config))
    own = config.model_copy(update=_NO_REDIS)
    return ingress.bind(own, handover, *bind_models(config, replica))


def bind_models(config: ServerConfig, replica: type = Replica) -> list[Any]:
    """Everything behind the ingress. Each deployment is given only the secrets that it needs."""
    service = ray_serve.deployment(Grammars).options(**options.grammar_options(config))
    pin_version(service, versions.grammar_version(config))
    grammars = service.bind(config.model_copy(update=_NO_KEYS))
    shared = config.shared

    def bind(model: ModelConfig, name: str) -> Any:
        chosen = options.replica_options(model, shared)
        engines = ray_serve.deployment(replica).options(name=name, **chosen)
        flags = (*options.executor_flags(model), *model.engine_flags)
        model = model.model_copy(update={"engine_flags": flags})
        if replica is Replica:
            pin_version(engines, versions.replica_version(model, shared))
        return engines.bind(model, shared, grammars)

    return list(map(bind, config.models, deployment_names(config.models)))
