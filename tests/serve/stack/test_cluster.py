"""The app builder on a cluster of two nodes, with Redis: placement, updates and autoscaling."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import httpx
import pytest

from loadtest.burst.load_shape import total
from loadtest.client.endpoint import STREAMED, Endpoint, Target
from loadtest.grading.validity import calls_fault
from tests.support.chat import CLOSE, WEATHER, assert_executable, named, tool, user
from tests.support.cluster import HEAD, WORKER, two_nodes
from tests.support.processes import is_alive
from tests.support.redis_server import redis_server
from tests.support.stack import serving, started

pytestmark = pytest.mark.stack

KEY = "a-key-of-the-head-node"
QUEUED = "callseal_queued_requests"
CALL = CLOSE | {
    "messages": user("Hi"),
    "tools": [WEATHER],
    "tool_choice": named(WEATHER),
    "max_tokens": 24,
}
PROBE = {
    "name": "probe",
    "route_prefix": "/probe",
    "import_path": "tests.support.gpu_probe:app",
    "args": {
        "model": "none",
        "device": "gpu",
        "tensor_parallel_size": 2,
        "placement": {"labels": {"pool": "engines"}},
    },
}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def args(random_model):
    """Each test changes what the one before it deployed."""
    return {
        "version": 1,
        "models": [{"model": str(random_model), "served_names": ["first"]}],
        "replicas": "1:2",
        "engine_flags": ["--max-model-len=2048", "--dtype=float32"],
        "placement": {"resources": {"engine": 1}},
        "ingress_placement": {"resources": {"front": 1}},
        "grammar_placement": {"resources": {"front": 1}},
    }


@pytest.fixture(scope="module")
def nodes(redis, tmp_path_factory):
    secrets = {"CALLSEAL_API_KEY": f"{KEY}\n", "CALLSEAL_REDIS": redis.url}
    with two_nodes(tmp_path_factory.mktemp("cluster"), secrets) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cluster(nodes, args):
    nodes.deploy(args, PROBE)
    nodes.wait_until(lambda: nodes.running("Replica") and nodes.running("Ingress"))
    nodes.wait_until(lambda: httpx.get(f"{nodes.url}/health", timeout=60).is_success)
    return nodes


def connect(cluster, model=None):
    return Endpoint(Target(url=cluster.url, model=model, api_key=KEY))


def fault_of(reply):
    assert reply.error or reply.calls
    return reply.error or calls_fault(list(reply.calls.values()), [WEATHER])


@contextmanager
def no_stream_is_lost(cluster, users=4):
    faults, over = [], threading.Event()

    def keep_streaming():
        while not over.is_set():
            faults.append(fault_of(endpoint.chat(CALL | STREAMED)))

    def wait_for_more():
        wanted = len(faults) + users
        cluster.wait_until(lambda: len(faults) > wanted or any(each.done() for each in streams))

    with connect(cluster, "first") as endpoint, ThreadPoolExecutor(users) as pool:
        streams = [pool.submit(keep_streaming) for _ in range(users)]
        try:
            wait_for_more()
            yield
            wait_for_more()
        finally:
            over.set()
        for stream in streams:
            stream.result()
    print(f"{len(faults)} streams")
    assert set(faults) == {None}


def replaced(cluster, deployment, old):
    return bool(now := cluster.running(deployment)) and not now & old


def test_joining_drains_on_sigterm_and_leaves_the_cluster_as_it_was(nodes, random_model, tmp_path):
    """One request runs and two wait, each for a schema that has yet to be compiled."""
    before = nodes.live_actors()
    (tmp_path / "callseal.yaml").write_text("max_running: 1\nplacement: {resources: {engine: 1}}")
    flags = ["--config=callseal.yaml", "--ray-address", nodes.address, "--api-key=test"]
    flags += ["--set", "grammar_placement.resources.engine=1"]
    tools = [tool("note", {key: {"type": "string"}}, [key]) for key in "abc"]

    with (
        serving(random_model, tmp_path, *flags, variables=nodes.environment) as stack,
        ThreadPoolExecutor() as pool,
    ):
        engine = nodes.process_named("VLLM::EngineCore")
        engine.suspend()
        body = {"messages": user("Hi"), "tool_choice": "required", "max_tokens": 8, "seed": 1}
        replies = [
            pool.submit(stack.streamed, tools=[each], extra_body=CLOSE, **body) for each in tools
        ]
        try:
            stack.wait_until(lambda: total(stack.http.get("/metrics").text, QUEUED) == 2)
            stack.process.terminate()
            nodes.wait_until(lambda: stack.http.get("/health").status_code == 503)
        finally:
            engine.resume()
        for reply, offered in zip(replies, tools, strict=True):
            assert_executable(reply.result()["choices"][0], [offered])
        assert stack.process.wait(timeout=300) == 0
        assert not is_alive(engine.pid)

    assert "Traceback" not in stack.log.read_text()
    nodes.wait_until(lambda: nodes.live_actors() == before)


def test_the_replica_and_the_grammar_service_serve_from_different_nodes(cluster, redis):
    nodes = [cluster.replicas(name)[0]["node_ip"] for name in ("Replica", "Grammars")]
    assert nodes == [WORKER, HEAD]
    with connect(cluster) as endpoint:
        assert fault_of(endpoint.chat(CALL | {"seed": 1})) is None
    cluster.wait_until(lambda: len(redis.client.keys("callseal:entry:*")) == 2)


def test_the_key_comes_from_the_node_and_not_from_the_config(cluster):
    assert httpx.get(f"{cluster.url}/v1/models").status_code == 401
    assert KEY not in str(cluster.details())


def test_joining_does_not_replace_a_running_application(cluster, random_model, tmp_path):
    before = cluster.running("Ingress")
    flags = ["--ray-address", cluster.address]
    with started(random_model, tmp_path, *flags, variables=cluster.environment) as stack:
        assert stack.process.wait(timeout=300) == 1
    assert "already runs the Serve application 'callseal'" in stack.log.read_text()
    assert cluster.running("Ingress") == before


def test_a_tensor_parallel_replica_sees_all_its_gpus(cluster):
    """The worker only claims to have GPUs, which is enough for Ray to deal them out."""
    cluster.wait_until(lambda: cluster.running("Probe", "probe"))
    seen = httpx.get(f"{cluster.url}/probe", timeout=60).json()
    assert len(set(seen["visible"].split(","))) == 2
    assert seen["bundles"] == [{"GPU": 2}]


def test_new_limits_and_scaling_restart_the_ingress_alone(cluster, args):
    before = {name: cluster.running(name) for name in ("Ingress", "Replica", "Grammars")}
    args |= {"limits": {"tools": 1}, "autoscaling": {"target": 50}, "max_running": 64}
    with no_stream_is_lost(cluster):
        cluster.deploy(args)
        cluster.wait_until(lambda: replaced(cluster, "Ingress", before["Ingress"]))
    assert cluster.running("Replica") == before["Replica"]
    assert cluster.running("Grammars") == before["Grammars"]
    applied = cluster.details()["applications"]["callseal"]["deployments"]["Replica"]
    assert applied["deployment_config"]["autoscaling_config"]["target_ongoing_requests"] == 50
    with connect(cluster) as endpoint:
        second = {"type": "function", "function": {"name": "other"}}
        assert "HTTP 400" in endpoint.chat(CALL | {"tools": [WEATHER, second]}).error


def test_a_new_engine_flag_rolls_the_replica_and_loses_no_stream(cluster, args):
    old, grammars = cluster.running("Replica"), cluster.running("Grammars")
    args["engine_flags"].append("--max-model-len=1024")
    with connect(cluster) as endpoint:
        long = CALL | {"messages": user("one two " * 600)}
        assert fault_of(endpoint.chat(long)) is None
        with no_stream_is_lost(cluster):
            cluster.deploy(args)
            cluster.wait_until(lambda: replaced(cluster, "Replica", old))
        assert "HTTP 400" in endpoint.chat(long).error
        assert total(endpoint.metrics(), "callseal_retries_total") == 0
    assert cluster.running("Grammars") == grammars


@pytest.mark.soak
def test_a_burst_takes_the_replicas_to_two_and_back(cluster, args, pytestconfig):
    eager = {"target": 4, "up_seconds": 0, "down_seconds": 5, "window_seconds": 11}
    args |= {"limits": {"tools": 100}, "autoscaling": eager}
    args |= {"ingress_replicas": [1, 2], "ingress_autoscaling": dict(eager)}
    ingress = cluster.running("Ingress")
    cluster.deploy(args)
    cluster.wait_until(lambda: replaced(cluster, "Ingress", ingress))
    command = [
        *(sys.executable, "-m", "locust", "-f", "loadtest/burst/locustfile.py", "--headless"),
        *("--only-summary", "-H", cluster.url, "--expect-replicas=2", "--patience=400"),
        *("--quiet-seconds=5", "--burst-users=12", "--burst-seconds=15", "--max-tokens=12"),
    ]
    environment = os.environ | {"CALLSEAL_API_KEY": KEY}
    ingresses = set()
    with ThreadPoolExecutor() as pool:
        locust = pool.submit(
            subprocess.run,
            command,
            cwd=pytestconfig.rootpath,
            env=environment,
            capture_output=True,
            text=True,
        )
        while not wait([locust], timeout=3).done:
            ingresses.add(len(cluster.running("Ingress")))
    run = locust.result()
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert re.search(r"Requests: [1-9]\d+, of which 0 failed", run.stdout)
    assert re.search(r"Replicas: 1 at \d+ s, 2 at \d+ s, 1 at \d+ s\n", run.stdout)
    assert "New compiles: 0" in run.stdout
    assert {1, 2} <= ingresses


def test_a_second_model_is_added_and_served_by_name(cluster, args, random_model_without_tools):
    first = cluster.running("Replica")
    second = {"model": str(random_model_without_tools), "served_names": ["second/v1", "alias"]}
    args["models"].append(second)
    ingress = cluster.running("Ingress")
    cluster.deploy(args)
    cluster.wait_until(lambda: replaced(cluster, "Ingress", ingress))
    cluster.wait_until(lambda: cluster.running("Replica-second-v1"))
    assert cluster.running("Replica") == first

    prompts = {}
    for name in ("first", "second/v1", "alias"):
        with connect(cluster, name) as endpoint:
            reply = endpoint.chat(CALL)
        assert fault_of(reply) is None
        prompts[name] = reply.usage.prompt_tokens
    assert prompts["first"] != prompts["second/v1"] == prompts["alias"]
    with connect(cluster, "third") as endpoint:
        assert "HTTP 404" in endpoint.chat(CALL).error
