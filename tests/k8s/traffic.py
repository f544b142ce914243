"""The route in a real API server, with stand-ins for the controllers of a gateway and KubeRay."""

import json
import subprocess
import sys
import threading

from tests.k8s.programs import K8S, ROOT

BLUE, GREEN = "callseal-blue", "callseal-green"
ANY_SPEED = "--max-slowdown=1e6", "--max-tail-slowdown=1e6"

_ROUTE = "/apis/gateway.networking.k8s.io/v1/namespaces/callseal/httproutes/callseal"
_SERVICES = "/apis/ray.io/v1/namespaces/callseal/rayservices"


class Traffic:
    def __init__(self, cluster):
        self.cluster = cluster
        self.refuses = lambda weights: False
        self.history = []
        """Each split that the gateway has taken up."""
        self._processes = []
        self._done = threading.Event()
        self._gateway = threading.Thread(target=self._reconcile)

    def __enter__(self):
        self.cluster.kubectl("create", "-f", K8S / "route.yaml")
        for name in BLUE, GREEN:
            service = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": name}}
            self.cluster.http.post(_SERVICES, json=service).raise_for_status()
            self.set_ready(name, True)
        self._gateway.start()
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()
        self._done.set()
        self._gateway.join()
        for path in _ROUTE, _SERVICES:
            self.cluster.http.delete(path).raise_for_status()

    @property
    def weights(self):
        return _weights(self.cluster.http.get(_ROUTE).json())

    def shift(self, weights):
        route = self.cluster.http.get(_ROUTE).json()
        (rule,) = route["spec"]["rules"]
        rule["backendRefs"] = [{"name": n, "port": 8000, "weight": w} for n, w in weights.items()]
        self._merge(_ROUTE, spec=route["spec"])

    def set_ready(self, name, ready):
        conditions = [{"type": "Ready", "status": str(ready)}]
        self._merge(f"{_SERVICES}/{name}/status", status={"conditions": conditions})

    def start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "k8s.canary", *map(str, arguments)],
            cwd=ROOT,
            env=self.cluster.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._processes.append(process)
        return process

    def canary(self, *arguments):
        process = self.start(*arguments)
        output, _ = process.communicate(timeout=300)
        return process.returncode, output

    def _merge(self, path, **fields):
        headers = {"Content-Type": "application/merge-patch+json"}
        answer = self.cluster.http.patch(path, content=json.dumps(fields), headers=headers)
        answer.raise_for_status()

    def _reconcile(self):
        seen = None
        while not self._done.wait(0.05):
            route = self.cluster.http.get(_ROUTE).json()
            if seen == route["metadata"]["generation"]:
                continue
            seen, weights = route["metadata"]["generation"], _weights(route)
            if accepted := not self.refuses(weights):
                self.history.append(weights)
            condition = {
                "type": "ResolvedRefs",
                "status": str(accepted),
                "message": "" if accepted else "no such Service",
                "observedGeneration": seen,
            }
            self._merge(f"{_ROUTE}/status", status={"parents": [{"conditions": [condition]}]})


def promotion(baseline, url, *flags):
    ours = "--baseline", baseline, "--url", url, "--steps=25,100", "--hold=0", *flags
    return "promote", GREEN, *ours, "--", *ANY_SPEED


def _weights(route):
    (rule,) = route["spec"]["rules"]
    assert {backend["port"] for backend in rule["backendRefs"]} == {8000}
    return {backend["name"]: backend["weight"] for backend in rule["backendRefs"]}
