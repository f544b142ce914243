"""The Ray Serve options of each deployment: scaling, health, draining and placement."""

from typing import Any

from serve.config import Autoscaling, ModelConfig, Placement, Scale, SharedConfig
from serve.deploy import tuning
from serve.engine.flags import read_flags
from serve.engine.platform import installed_device
from serve.errors import StartupError

Options = dict[str, Any]

# The bound on load is the router's. Behind one here, a 429 or /health would have to wait.
_UNBOUNDED = 100_000

ONGOING = "ongoing"


def ingress_options(config: SharedConfig, proxied: bool) -> Options:
    scaling = _scaling(config.ingress_replicas, config.ingress_autoscaling)
    if "autoscaling_config" in scaling and not proxied:
        scaling["autoscaling_config"]["policy"] = {"policy_function": by_reported_load}
    return {
        **_common(config),
        **scaling,
        "ray_actor_options": _actor(config.ingress_placement),
    }


def grammar_options(config: SharedConfig) -> Options:
    return {
        **_common(config),
        **_scaling(config.grammar_replicas, config.grammar_autoscaling),
        "ray_actor_options": _actor(config.grammar_placement),
    }


def replica_options(model: ModelConfig, config: SharedConfig) -> Options:
    return {
        **_common(config),
        **_scaling(model.replicas, model.autoscaling),
        **_engine_placement(model),
        "max_surge_percent": model.surge_percent,
        # On this machine, a model that did not load will not load next time.
        **({} if config.on_cluster else {"max_constructor_retry_count": 1}),
    }


def executor_flags(config: ModelConfig) -> tuple[str, ...]:
    """In a placement group vLLM would turn to its Ray executor, which wants a bundle per GPU."""
    chosen = read_flags(config.engine_flags).distributed_executor_backend
    return ("--distributed-executor-backend=mp",) if _gpus(config) > 1 and not chosen else ()


def by_reported_load(context: Any) -> tuple[float, dict[str, Any]]:
    """Ray's own autoscaling policy, for ingresses whose requests Ray does not see."""
    if not (reported := (context.aggregated_metrics or {}).get(ONGOING)):
        return context.target_num_replicas, {}
    return sum(reported.values()) / context.config.get_target_ongoing_requests(), {}


def _common(config: SharedConfig) -> Options:
    return {
        "max_ongoing_requests": _UNBOUNDED,
        "max_surge_percent": 100,
        "graceful_shutdown_wait_loop_s": 0.2,
        "graceful_shutdown_timeout_s": config.longest_drain,
        "health_check_period_s": config.health.period_seconds,
        "health_check_timeout_s": config.health.timeout_seconds,
        "logging_config": {"enable_access_log": False},
    }


def _scaling(scale: Scale, policy: Autoscaling) -> Options:
    if scale.least == scale.most:
        return {"num_replicas": scale.least}
    autoscaling = {
        "min_replicas": scale.least,
        "max_replicas": scale.most,
        "target_ongoing_requests": policy.target,
        "upscale_delay_s": policy.up_seconds,
        "downscale_delay_s": policy.down_seconds,
        "look_back_period_s": policy.window_seconds,
    }
    return {"autoscaling_config": autoscaling}


def _actor(placement: Placement, gpus: int = 0) -> Options:
    optional = {"resources": dict(placement.resources), "label_selector": dict(placement.labels)}
    given = {name: value for name, value in optional.items() if value}
    tuned = {"env_vars": dict(tuning.DEPLOYMENTS)}
    return {"num_cpus": placement.cpus, "num_gpus": gpus, "runtime_env": tuned, **given}


def _engine_placement(config: ModelConfig) -> Options:
    placement, gpus = config.placement, _gpus(config)
    if gpus <= 1:
        return {"ray_actor_options": _actor(placement, gpus)}
    wanted = {"CPU": placement.cpus, **placement.resources}
    own = {name: amount for name, amount in wanted.items() if amount}
    if read_flags(config.engine_flags).distributed_executor_backend == "ray":
        # Each worker is an actor with a GPU of its own, so the engine may span nodes.
        held, strategy = 0, "PACK"
        bundles = [own | {"GPU": 1}, *({"GPU": 1} for _ in range(gpus - 1))]
    else:
        # Workers are the replica's child processes, and see only the GPUs that it holds itself.
        held, strategy = gpus, "STRICT_PACK"
        bundles = [own | {"GPU": gpus}]
    options = {
        "ray_actor_options": _actor(placement.model_copy(update={"labels": {}}), held),
        "placement_group_bundles": bundles,
        "placement_group_strategy": strategy,
    }
    if placement.labels:
        options["placement_group_bundle_label_selector"] = [dict(placement.labels)] * len(bundles)
    return options


def _gpus(config: ModelConfig) -> int:
    device = installed_device() if config.device == "auto" else config.device
    if device is None:
        raise StartupError(
            "vLLM is not installed here, so its build cannot tell the device; "
            "set `device: gpu` or `device: cpu`"
        )
    workers = read_flags(config.engine_flags).workers(config.tensor_parallel_size)
    return workers if device == "gpu" else 0
