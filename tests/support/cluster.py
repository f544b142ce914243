"""A Ray cluster of two nodes on loopback, driven with Ray's own commands."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import yaml

from tests.support.machine import lacks
from tests.support.stack import QUICK_IMPORTS, START_TIMEOUT_S, free_port

HEAD, WORKER = "127.0.0.2", "127.0.0.3"
_BIN = Path(sys.executable).parent


class Cluster:
    """Only the head has the secrets. Only the worker has the `engine` resource, and GPUs."""

    def __init__(self, folder, ray_folder):
        self.folder, self._ray_folder = folder, ray_folder
        self.address = f"{HEAD}:{free_port()}"
        self.dashboard = f"http://127.0.0.1:{free_port()}"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._mark = uuid.uuid4().hex
        self._nodes = []
        # Ray asks cloud metadata addresses where it runs, unless it finds this file.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {
            "HOME": str(folder),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), QUICK_IMPORTS]),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_worker_niceness": "0",
            "VLLM_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
            "SPT_NOENV": "1",
        }
        self._inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RAY_", "CALLSEAL_", "XDG_", "CUDA_"))
        }
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        self._api = httpx.Client(base_url=self.dashboard, headers=token, timeout=120)

    def start(self, head_secrets):
        head = [
            *("--head", "--port", self.address.rpartition(":")[2]),
            *("--dashboard-port", self.dashboard.rpartition(":")[2]),
            *("--temp-dir", self._ray_folder, "--resources", '{"front": 100}'),
        ]
        self._start_node(HEAD, head, head_secrets)
        worker = ["--address", self.address, "--num-gpus=4", "--resources", '{"engine": 100}']
        self._start_node(WORKER, [*worker, "--labels", "pool=engines"], {})

    def _start_node(self, address, flags, variables):
        path = self.folder / f"{address}.log"
        command = [
            *(_BIN / "ray", "start", "--block", "--node-ip-address", address, "--num-cpus=1"),
            *("--object-store-memory", str(128 * 2**20), "--dashboard-agent-listen-port=0"),
            *("--min-worker-port=0", "--max-worker-port=0", *flags),
        ]
        variables = {**self.environment, **variables, "STARTED_BY_TEST": self._mark}
        with path.open("wb") as log:
            node = subprocess.Popen(
                command,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=self._inherited | variables | {"PYTHONUNBUFFERED": "1"},
                cwd=self.folder,
                start_new_session=True,
            )
        self._nodes.append((node, path))
        self.wait_until(lambda: "Ray runtime started" in path.read_text())

    def deploy(self, args, *more_applications):
        """Returns once the cluster has taken the config. It may not have applied it yet."""
        application = {"name": "callseal", "import_path": "serve.deploy.builder:app", "args": args}
        config = {
            "proxy_location": "HeadOnly",
            "http_options": {"host": "127.0.0.1", "port": self.port},
            "applications": [*([application] if args else []), *more_applications],
        }
        path = self.folder / "serve.yaml"
        path.write_text(yaml.safe_dump(config))
        command = [_BIN / "serve", "deploy", path, "--address", self.dashboard]
        done = subprocess.run(
            command, env=self._inherited | self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    def details(self):
        return self._api.get("/api/serve/applications/").raise_for_status().json()

    def replicas(self, deployment, application="callseal"):
        found = self.details()["applications"].get(application) or {"status": "", "deployments": {}}
        assert found["status"] != "DEPLOY_FAILED", found
        return found["deployments"].get(deployment, {}).get("replicas", [])

    def running(self, deployment, application="callseal"):
        """The ids of a deployment's replicas, once none is starting or stopping."""
        replicas = self.replicas(deployment, application)
        settled = all(replica["state"] == "RUNNING" for replica in replicas)
        return {replica["replica_id"] for replica in replicas} if settled else set()

    def live_actors(self):
        query = {"filter_keys": "state", "filter_predicates": "=", "filter_values": "ALIVE"}
        listed = self._api.get("/api/v0/actors", params=query).raise_for_status().json()
        return sorted(actor["class_name"] for actor in listed["data"]["result"]["result"])

    def process_named(self, title):
        return next(each for each in self._processes() if title in " ".join(each.cmdline()))

    def wait_until(self, condition):
        deadline = time.monotonic() + START_TIMEOUT_S
        while not condition():
            for node, log in self._nodes:
                assert node.poll() is None, log.read_text()
            assert time.monotonic() < deadline, self.details()
            time.sleep(1)

    def stop(self):
        while processes := list(self._processes()):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(processes, timeout=1)

    def _processes(self):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("STARTED_BY_TEST") == self._mark:
                    yield process


@contextmanager
def two_nodes(folder, head_secrets):
    if [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
        lacks("a namespace with only loopback, for a cluster; see tests/support/offline")
    with tempfile.TemporaryDirectory(prefix="ray") as ray_folder:  # A socket's path must be short.
        cluster = Cluster(folder, ray_folder)
        try:
            cluster.start(head_secrets)
            yield cluster
        finally:
            cluster.stop()


def _is_up(interface):
    return psutil.net_if_stats()[interface].isup
