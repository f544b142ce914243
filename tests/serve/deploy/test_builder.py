"""What the app builder hands to Ray. No Ray is running."""

import pickle
import subprocess
import sys

import pytest
from ray.serve._private.build_app import build_app

from serve.deploy.builder import app, read_args
from serve.deploy.node import prepare_replica, with_secrets
from serve.errors import StartupError

GPU = {"model": "org/absent", "device": "gpu"}
TWO = {"models": [{"model": "a"}, {"model": "b"}], "device": "gpu"}


def deployments(args):
    built = build_app(app(args), name="callseal", make_deployment_handle=lambda each, _: each.name)
    return {each.name: each for each in built.deployments}


def test_it_builds_without_vllm_or_weights():
    program = (
        "import sys; sys.modules |= dict.fromkeys(['vllm', 'torch', 'huggingface_hub']);"
        f"from serve.deploy.builder import app; app({GPU})"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_without_vllm_the_device_must_be_named(monkeypatch):
    monkeypatch.setattr("serve.deploy.options.installed_device", lambda: None)
    with pytest.raises(StartupError, match="device: gpu"):
        app({"model": "m"})


def test_each_model_has_a_deployment_and_the_ingress_a_handle_to_each():
    found = deployments(TWO)
    assert found["Ingress"].init_args[2:] == ("Replica", "Replica-b")
    assert [found[name].init_args[0].model for name in ("Replica", "Replica-b")] == ["a", "b"]


@pytest.mark.parametrize(
    ("args", "held", "bundles", "strategy"),
    [
        ({}, 1, None, None),
        ({"device": "cpu", "tensor_parallel_size": 2}, 0, None, None),
        ({"tensor_parallel_size": 4}, 4, [{"GPU": 4}], "STRICT_PACK"),
        ({"engine_flags": "-tp 2 --pipeline_parallel_size=3"}, 6, [{"GPU": 6}], "STRICT_PACK"),
        (
            {"tensor_parallel_size": 2, "placement": {"cpus": 8, "resources": {"engine": 1}}},
            2,
            [{"CPU": 8, "GPU": 2, "engine": 1}],
            "STRICT_PACK",
        ),
        (
            {"engine_flags": "-tp 3 --distributed-executor-backend ray", "placement.cpus": 1},
            0,
            [{"CPU": 1, "GPU": 1}, {"GPU": 1}, {"GPU": 1}],
            "PACK",
        ),
    ],
)
def test_a_replica_reserves_a_gpu_for_each_worker(args, held, bundles, strategy):
    replica = deployments(GPU | args)["Replica"]
    placed = replica._replica_config
    assert replica.ray_actor_options["num_gpus"] == held
    assert (placed.placement_group_bundles, placed.placement_group_strategy) == (bundles, strategy)
    uses_processes = "--distributed-executor-backend=mp" in replica.init_args[0].engine_flags
    assert uses_processes == (held > 1)


def test_a_drain_outlasts_the_longest_request():
    for each in deployments(GPU | {"limits": {"request_seconds": 1000}}).values():
        assert each._deployment_config.graceful_shutdown_timeout_s > 1000


@pytest.mark.parametrize(
    ("change", "restarted"),
    [
        ({}, set()),
        ({"replicas": "2:9", "ingress_replicas": 3, "health": {"period_seconds": 1}}, set()),
        ({"limits": {"tools": 3}}, {"Ingress"}),
        ({"models": [{"model": "a"}, {"model": "b", "engine_flags": ["--x"]}]}, {"Replica-b"}),
        ({"truncation": {"default": "drop"}}, {"Ingress", "Replica", "Replica-b"}),
        ({"store_directory": "/automata"}, {"Grammars"}),
        ({"cors": {"origins": ["*"]}}, {"Ingress"}),
        ({"chat_template": "{{ messages }}"}, {"Replica", "Replica-b"}),
        ({"models": ["a", {"model": "b", "adapters": {"c": "org/c"}}]}, {"Ingress", "Replica-b"}),
    ],
)
def test_only_what_a_change_touches_gets_a_new_version(change, restarted):
    def versions(args):
        found = deployments(args)
        for each in found.values():
            each._deployment_config.version = "what Ray assigns to the whole application"
        return {(name, each._deployment_config.version) for name, each in found.items()}

    assert {name for name, _ in versions(TWO | change) - versions(TWO)} == restarted


def test_args_are_read_as_the_parsers_of_ray_and_kuberay_give_them(tmp_path):
    (tmp_path / "c.yaml").write_text("model: m\nport: 1\nmax_queued: 1\nmax_running: 1")
    args = {"config": str(tmp_path / "c.yaml"), "version": 1, "jump": False, "max_queued": 2.0}
    config = read_args(args | {"engine_flags": ["--seed", 1], "limits.tools": "3"})
    assert (config.models[0].jump, config.models[0].max_queued, config.models[0].max_running) == (
        "off",
        2,
        1,
    )
    assert (config.models[0].engine_flags, config.limits.tools) == (("--seed", "1"), 3)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"api_key": "SECRET"}, "set CALLSEAL_API_KEY on each node"),
        ({"redis_url": "redis://:SECRET@host"}, "set CALLSEAL_REDIS on each node"),
        ({"port": 9000}, "http_options"),
        ({"version": 2}, "upgrade Callseal"),
        ({"replica": 2}, "args, replica: there is no such setting"),
    ],
)
def test_bad_args_are_refused(args, message):
    with pytest.raises(StartupError, match=message) as refusal:
        app(GPU | args)
    assert "SECRET" not in str(refusal.value)


def test_the_head_nodes_secrets_stay_out_of_the_application(monkeypatch):
    monkeypatch.setenv("CALLSEAL_API_KEY", "SECRET")
    monkeypatch.setenv("CALLSEAL_REDIS", "redis://:SECRET@host")
    assert b"SECRET" not in pickle.dumps([each.init_args for each in deployments(GPU).values()])


def test_an_ingress_does_not_start_open_unless_it_is_told_to(monkeypatch):
    monkeypatch.setenv("CALLSEAL_API_KEY", "\n")
    with pytest.raises(StartupError, match="allow_unauthenticated"):
        with_secrets(read_args(GPU))
    assert with_secrets(read_args(GPU | {"allow_unauthenticated": True})).api_keys == ()


async def test_a_replica_refuses_a_node_with_the_other_build(monkeypatch):
    monkeypatch.setattr("serve.deploy.node.installed_device", lambda: "cpu")
    with pytest.raises(StartupError, match="vLLM's cpu build"):
        await prepare_replica(*read_args(GPU).models, on_cluster=True)
