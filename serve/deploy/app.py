"""Builds the Ray Serve application from a config."""

from typing import Any

from ray import serve as ray_serve

from serve.config import Scale, ServerConfig
from serve.deploy.grammars import Grammars
from serve.deploy.ingress import Ingress
from serve.deploy.replica import Replica
from serve.engine.platform import uses_gpu

# The load for one replica, past which a deployment grows.
_COMPILES_EACH = 4
_REPLIES_EACH = 32

_SHARED = {
    # Ray's default of 5 would starve the engine's batch. vLLM queues the excess itself.
    "max_ongoing_requests": 4096,
    "graceful_shutdown_wait_loop_s": 0.2,
    "logging_config": {"enable_access_log": False},
}


def build_app(config: ServerConfig, replica: type = Replica) -> Any:
    def deployment(target: type, gpus: int = 0, **options: Any) -> Any:
        resources = {"num_cpus": 0, "num_gpus": gpus}
        return ray_serve.deployment(target).options(
            ray_actor_options=resources, **_SHARED, **options
        )

    grammars = deployment(Grammars, **_scaling(config.grammar_replicas, _COMPILES_EACH)).bind(
        config
    )
    replicas = deployment(
        replica,
        name="Replica",
        gpus=config.tensor_parallel_size if uses_gpu() else 0,
        **_scaling(config.replicas, _REPLIES_EACH),
        max_constructor_retry_count=1,  # A model that did not load will not load next time.
    ).bind(config, grammars)
    return deployment(Ingress).bind(config, replicas)


def _scaling(scale: Scale, target: int) -> dict[str, Any]:
    if scale.least == scale.most:
        return {"num_replicas": scale.least}
    autoscaling = {
        "min_replicas": scale.least,
        "max_replicas": scale.most,
        "target_ongoing_requests": target,
        "upscale_delay_s": 10,
    }
    return {"autoscaling_config": autoscaling}
