"""The objects are valid, and the names, selectors and ports that must agree do."""

import base64
import copy
import gzip
import json
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema_rs
import pytest
import redis
import yaml

from serve.deploy.node import mark_warm
from tests.k8s.manifests import build, find_all
from tests.k8s.programs import K8S, ROOT, run
from tests.support.stack import free_port

KUBERAY_SCHEMA = ROOT.parent / "shared/data/rayservice-v1.schema.json.gz"
RAY_PODS = "head", "engine", "front"


def closed(schema):
    """The API server drops a field that the schema does not name, so here that is an error."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: closed(each) for name, each in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    return schema


@pytest.mark.skipif(not KUBERAY_SCHEMA.exists(), reason="KubeRay's schema is not beside the tree")
def test_the_rayservice_fits_kuberays_schema(overlay):
    schema = closed(json.loads(gzip.decompress(KUBERAY_SCHEMA.read_bytes())))
    validator = jsonschema_rs.Draft4Validator(schema)
    assert [str(error) for error in validator.iter_errors(overlay.rayservice)] == []

    mistyped = copy.deepcopy(overlay.rayservice)
    mistyped["spec"]["rayClusterConfig"]["workerGroupSpecs"][0]["template"]["spec"]["volume"] = []
    assert not validator.is_valid(mistyped)


def test_kubernetes_admits_every_object_and_pod(overlay, cluster):
    apply = "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"
    cluster.kubectl(*apply, input=overlay.text)

    def admit(spec):
        path = "/api/v1/namespaces/callseal/pods?dryRun=All&fieldValidation=Strict"
        return cluster.http.post(path, json={"metadata": {"name": "pod"}, "spec": spec})

    specs = {name: copy.deepcopy(pod.spec) for name, pod in overlay.pods.items()}
    specs["gcs-redis"]["volumes"] = [{"name": "data", "emptyDir": {}}]  # Its StatefulSet adds it.
    context = overlay.cluster["autoscalerOptions"]["securityContext"]
    specs["head"]["containers"] += [{"name": "scaler", "image": "x", "securityContext": context}]
    for spec in specs.values():
        assert (answer := admit(spec)).is_success, answer.text
        spec["securityContext"]["runAsUser"] = 0
        assert "PodSecurity" in admit(spec).text


def test_the_secret_has_every_key_that_is_needed_and_is_never_replaced(overlay, cluster):
    cluster.kubectl("delete", "secret", "callseal", "-n", "callseal", "--ignore-not-found")
    path = "/api/v1/namespaces/callseal/secrets/callseal"
    run(K8S / "create-secret", env=cluster.env)
    made = cluster.http.get(path).json()["data"]

    needed = [ref for ref in find_all(overlay.objects, "secretKeyRef") if not ref.get("optional")]
    assert {(ref["name"], ref["key"]) for ref in needed} == {("callseal", key) for key in made}
    values = {base64.b64decode(value).decode() for value in made.values()}
    assert len(values) == len(made)
    assert all(re.fullmatch("[0-9a-f]{64}", value) for value in values)  # One goes into a URL.
    assert not overlay.all("Secret", "ConfigMap")

    assert subprocess.run(K8S / "create-secret", env=cluster.env).returncode
    assert cluster.http.get(path).json()["data"] == made


def test_the_pods_fit_the_image(overlay):
    dockerfile = (K8S / "Dockerfile").read_text()
    (home,) = re.findall(r"HOME=(\S+)", dockerfile)
    pods = [overlay.pods[name] for name in RAY_PODS]
    (image,) = {pod.container["image"] for pod in pods}
    assert image.endswith(overlay.serve_config["applications"][0]["args"]["device"])
    assert overlay.cluster["rayVersion"] == version("ray")
    for pod in pods:
        assert "USER {runAsUser}:{runAsGroup}\n".format(**pod.spec["securityContext"]) in dockerfile
        volumes = {each["name"]: each for each in pod.spec["volumes"]}
        mounts = {m["mountPath"]: volumes[m["name"]] for m in pod.container["volumeMounts"]}
        assert mounts["/dev/shm"]["emptyDir"]["medium"] == "Memory"
        assert f"{home}/.cache" in mounts
        assert pod.spec["enableServiceLinks"] is False


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_the_image_is_given_the_pins_that_it_installs_with(device):
    dockerfile = (K8S / "Dockerfile").read_text().replace("$DEVICE", device)
    (pins,) = re.findall(rf'--constraint "(\S+)" ".\[{device}\]"', dockerfile)
    assert pins == f"constraints-{device}.txt"
    included = re.findall(r"^-c (\S+)", (ROOT / pins).read_text(), re.M)
    (copied,) = re.findall(r"^COPY (pyproject.toml .*) \./$", dockerfile, re.M)
    let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
    for name in pins, *included:
        assert name in copied.split()
        assert any(map(Path(name).match, let_in))


def test_an_engine_is_ready_only_while_a_warm_replica_holds_its_file(overlay, tmp_path):
    file = overlay.serve_config["applications"][0]["args"]["warm_file"]
    *shell, probe = overlay.pods["engine"].container["readinessProbe"]["exec"]["command"]
    locked = [*shell, probe.partition("&&")[0].replace(file, str(tmp_path / "warm"))]
    assert subprocess.run(locked).returncode
    mark_warm(tmp_path / "warm")
    assert not subprocess.run(locked).returncode


def test_the_sidecar_prints_the_logs_of_workers_that_start_after_it(tmp_path):
    for name in "engine", "front":
        (sidecar,) = build("cpu").pods[name].spec["initContainers"]
        assert sidecar["command"] == ["/opt/callseal/k8s/follow-logs"]
    assert "!k8s/follow-logs\n" in (ROOT / ".dockerignore").read_text()
    with subprocess.Popen([K8S / "follow-logs", tmp_path], stdout=subprocess.PIPE) as sidecar:
        try:
            for name in "worker-1.err", "worker-2.out":
                (tmp_path / name).write_text(f"{name}\n")
                assert sidecar.stdout.readline().decode() == f"{name}\n"
        finally:
            sidecar.terminate()
        assert sidecar.stdout.read() == b""


def test_services_lead_to_a_port_of_their_pods(overlay):
    behind = {overlay.name: "front", "grammar-redis": "grammar-redis", "gcs-redis": "gcs-redis"}
    assert overlay.all("Service").keys() == behind.keys()
    for name, service in overlay.all("Service").items():
        assert overlay.selected({"matchLabels": service["spec"]["selector"]}) == {behind[name]}
        (port,) = service["spec"]["ports"]
        assert overlay.pods[behind[name]].ports[port["targetPort"]] == port["port"]
    listening = overlay.serve_config["http_options"]["port"]
    assert {overlay.pods[name].ports["serve"] for name in RAY_PODS} == {listening}


def test_the_route_and_the_scrape_find_the_service(overlay):
    service = overlay.all("Service")[overlay.name]
    namespace, port = service["metadata"]["namespace"], service["spec"]["ports"][0]["port"]
    route = yaml.safe_load((K8S / "route.yaml").read_text())
    assert route["metadata"]["namespace"] == namespace
    ((backend,),) = find_all(route, "backendRefs")
    assert (backend["name"], backend["port"]) == (build("cpu").name, port)

    prometheus = yaml.safe_load((K8S / "monitoring/prometheus.yaml").read_text())
    ((scrape,),) = find_all(prometheus, "dns_sd_configs")
    assert f"{overlay.name}.{namespace}.svc.cluster.local" in scrape["names"]
    assert scrape["port"] == port


def test_each_redis_is_called_at_its_address_with_its_password(overlay):
    def password(name):
        (ref,) = find_all(overlay.pods[name].spec, "secretKeyRef")
        return ref

    def address(name):
        return name, overlay.pods[name].ports["redis"]

    gcs = overlay.cluster["gcsFaultToleranceOptions"]
    assert gcs["redisAddress"] == "{}:{}".format(*address("gcs-redis"))
    assert gcs["redisPassword"]["valueFrom"]["secretKeyRef"] == password("gcs-redis")

    front = overlay.pods["front"]
    url = urlsplit(front.env["CALLSEAL_REDIS"])
    assert (url.hostname, url.port) == address("grammar-redis")
    earlier = front.container["env"][: list(front.env).index("CALLSEAL_REDIS")]
    (variable,) = [each for each in earlier if f"$({each['name']})" == url.password]
    assert variable["valueFrom"]["secretKeyRef"] == password("grammar-redis")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("grammar-redis", {"maxmemory-policy": "allkeys-lru", "maxmemory": str(2**30), "save": ""}),
        ("gcs-redis", {"maxmemory-policy": "noeviction", "appendonly": "yes"}),
    ],
)
def test_redis_starts_as_its_pod_says_and_demands_the_password(name, settings, tmp_path):
    container, port = build("cpu").pods[name].container, free_port()
    arguments = [word.replace("$(REDISCLI_AUTH)", "sesame") for word in container["args"]]
    command = [*container["command"], *arguments, "--bind", "127.0.0.1", "--port", str(port)]
    cli, *probe = container["readinessProbe"]["exec"]["command"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            with redis.Redis(port=port, password="sesame", decode_responses=True) as client:
                assert client.config_get(*settings) == settings
            run(cli, "-p", port, *probe, env={"REDISCLI_AUTH": "sesame"})
            with pytest.raises(AssertionError, match="NOAUTH"):
                run(cli, "-p", port, *probe, env={})
        finally:
            server.kill()


def test_each_worker_group_has_a_budget_that_lets_one_pod_go(overlay):
    covered = []
    for budget in overlay.all("PodDisruptionBudget").values():
        (group,) = overlay.selected(budget["spec"]["selector"])
        assert 0 < budget["spec"]["minAvailable"] < overlay.groups[group]["minReplicas"]
        covered.append(group)
    assert sorted(covered) == sorted(overlay.groups)


def test_green_shares_only_what_it_leaves_unchanged_and_takes_no_pod_of_blue():
    blue, green = build("gpu"), build("green")
    assert "blue" not in green.text
    assert green.text.replace("callseal-green", "callseal-blue") == blue.text
    own = [each for each in green.objects if each not in blue.objects]
    assert {each["kind"] for each in own} == {"RayService", "Service", "PodDisruptionBudget"}
    for each in own:
        assert each["metadata"]["name"].startswith("callseal-green")
        for selector in find_all(each["spec"], "selector"):
            assert not blue.selected({"matchLabels": selector.get("matchLabels", selector)})
