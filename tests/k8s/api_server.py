"""A real Kubernetes API server on loopback. It stores and validates objects, and runs no pod."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.k8s.programs import PATH, find, run
from tests.support.stack import free_port

_CUSTOM_KINDS = {"RayService": "ray.io", "HTTPRoute": "gateway.networking.k8s.io"}


class Cluster:
    def __init__(self, folder, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=url, headers=headers, verify=False, timeout=60)
        config = {
            "clusters": [
                {"name": "test", "cluster": {"server": url, "insecure-skip-tls-verify": True}}
            ],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self.env = os.environ | {
            "PATH": PATH,
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def kubectl(self, *arguments, input=None):
        return run("kubectl", *arguments, input=input, env=self.env)

    def wait_for(self, path):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.http.get(path).is_success:
                    return
            time.sleep(0.25)
        raise TimeoutError(f"the API server does not serve {path}")

    def define(self, kind, group):
        """With no schema: the tests check the RayService against KubeRay's own."""
        plural = f"{kind.lower()}s"
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        }
        notes = {"api-approved.kubernetes.io": "unapproved"}  # A group under k8s.io needs one.
        definition = {"metadata": {"name": f"{plural}.{group}", "annotations": notes}, "spec": spec}
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.http.post(path, json=definition).raise_for_status()
        self.wait_for(f"/apis/{group}/v1/{plural}")


@contextmanager
def _running(folder, program, **flags):
    command = [find(program), *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]
    with (folder / f"{program}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def api_server(folder):
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", key, 2048)
    port = free_port()
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd_flags = {
        "data_dir": folder / "etcd",
        "listen_client_urls": etcd,
        "advertise_client_urls": etcd,
        "listen_peer_urls": peers,
    }
    flags = {
        "etcd_servers": etcd,
        "bind_address": "127.0.0.1",
        "advertise_address": "127.0.0.1",
        "endpoint_reconciler_type": "none",  # It refuses to advertise loopback.
        "secure_port": port,
        "cert_dir": folder,
        "token_auth_file": folder / "tokens.csv",
        "authorization_mode": "RBAC",
        "service_account_issuer": "test",
        "service_account_key_file": key,
        "service_account_signing_key_file": key,
        "service_cluster_ip_range": "10.0.0.0/24",
        "disable_admission_plugins": "ServiceAccount",  # No controller is there to make one.
    }
    with ExitStack() as stack:
        stack.enter_context(_running(folder, "etcd", **etcd_flags))
        stack.enter_context(_running(folder, "kube-apiserver", **flags))
        cluster = Cluster(folder, f"https://127.0.0.1:{port}", token)
        stack.enter_context(cluster.http)
        cluster.wait_for("/readyz")
        for kind, group in _CUSTOM_KINDS.items():
            cluster.define(kind, group)
        yield cluster
