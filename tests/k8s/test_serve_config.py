"""Ray accepts each overlay's Serve config, builds the app from it, and has pods to put it on."""

import math

import pytest
from ray._common.utils import import_attr
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.serve._private.api import call_user_app_builder_with_args_if_necessary
from ray.serve._private.build_app import build_app
from ray.serve.schema import ServeDeploySchema

from serve.deploy import tuning
from serve.deploy.builder import read_args
from serve.settings.secrets import VARIABLES
from tests.support.double_stack import PROXIES

GROUPS = {"Ingress": "front", "Grammars": "front", "Replica": "engine"}


@pytest.fixture
def application(overlay):
    # Ray would ignore a mistyped key.
    (application,) = ServeDeploySchema.model_validate(
        overlay.serve_config, extra="forbid"
    ).applications
    return application


@pytest.fixture
def deployments(application):
    builder = import_attr(application.import_path)
    app = call_user_app_builder_with_args_if_necessary(builder, application.args)
    built = {each.name: each for each in build_app(app, name=application.name).deployments}
    assert built.keys() == GROUPS.keys()
    return built


@pytest.fixture
def node_types(overlay):
    """The pods, as Ray's autoscaler sees them."""
    cluster = {"metadata": overlay.rayservice["metadata"], "spec": overlay.cluster}
    return _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]


def demand(deployment):
    actor = deployment.ray_actor_options
    own = {"CPU": actor["num_cpus"], "GPU": actor["num_gpus"], **actor.get("resources", {})}
    (bundle,) = deployment._replica_config.placement_group_bundles or [own]
    return bundle


def test_each_deployment_fits_its_own_group_alone_and_one_to_a_pod(deployments, node_types):
    for name, deployment in deployments.items():
        room = {
            group: min(
                node["resources"].get(resource, 0) // amount
                for resource, amount in demand(deployment).items()
                if amount
            )
            for group, node in node_types.items()
        }
        assert {group: count for group, count in room.items() if count} == {GROUPS[name]: 1}


def test_an_engine_uses_every_gpu_of_its_pod(application, deployments, node_types):
    (model,) = read_args(application.args).models
    gpus = model.tensor_parallel_size if model.device == "gpu" else 0
    assert demand(deployments["Replica"])["GPU"] == gpus
    assert node_types["engine"]["resources"].get("GPU", 0) == gpus


def test_the_groups_scale_as_far_as_the_deployments_do_in_an_update(deployments, node_types):
    for name, deployment in deployments.items():
        config, group = deployment._deployment_config, node_types[GROUPS[name]]
        scaling = config.autoscaling_config
        least = scaling.min_replicas if scaling else config.num_replicas
        most = scaling.max_replicas if scaling else config.num_replicas
        assert group["min_workers"] == least
        assert group["max_workers"] >= most + math.ceil(most * config.max_surge_percent / 100)


def test_a_pod_outlasts_rays_drain_which_outlasts_any_request(overlay, application, deployments):
    longest = read_args(application.args).limits.request_seconds
    for name, deployment in deployments.items():
        pod = overlay.pods[GROUPS[name]]
        replica = deployment._deployment_config.graceful_shutdown_timeout_s
        node = float(pod.env["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"])
        assert longest < replica < node < pod.spec["terminationGracePeriodSeconds"]


def test_every_node_has_the_tuning_and_a_haproxy_that_outlasts_any_request(overlay, application):
    longest = read_args(application.args).longest_drain
    for name in "head", *overlay.groups:
        env = overlay.pods[name].env
        assert (tuning.EVERY_NODE | PROXIES["haproxy"]).items() <= env.items()
        assert float(env["RAY_SERVE_HAPROXY_HARD_STOP_AFTER_S"]) > longest


def test_the_front_pods_are_given_the_secrets_that_callseal_reads(overlay, application):
    given = {name for name in overlay.pods["front"].env if name.startswith("CALLSEAL_")}
    assert given == set(VARIABLES.values())
    assert not read_args(application.args).allow_unauthenticated
