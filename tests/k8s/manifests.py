"""What an overlay builds, and the pods that would come of it."""

from dataclasses import dataclass
from functools import cache

import yaml

from tests.k8s.programs import K8S, run

OVERLAYS = sorted(folder.name for folder in (K8S / "overlays").iterdir())


@dataclass
class Pod:
    labels: dict
    spec: dict

    @property
    def container(self):
        return self.spec["containers"][0]

    @property
    def env(self):
        return {each["name"]: each.get("value") for each in self.container.get("env", ())}

    @property
    def ports(self):
        return {each["name"]: each["containerPort"] for each in self.container["ports"]}


class Overlay:
    def __init__(self, name):
        self.text = run("kubectl", "kustomize", K8S / "overlays" / name)
        self.objects = list(yaml.safe_load_all(self.text))
        (self.rayservice,) = self.all("RayService").values()
        self.name = self.rayservice["metadata"]["name"]
        self.cluster = self.rayservice["spec"]["rayClusterConfig"]
        self.serve_config = yaml.safe_load(self.rayservice["spec"]["serveConfigV2"])
        self.groups = {group["groupName"]: group for group in self.cluster["workerGroupSpecs"]}
        owners = {"head": self.cluster["headGroupSpec"], **self.groups}
        owners |= {n: o["spec"] for n, o in self.all("Deployment", "StatefulSet").items()}
        self.pods = {
            name: Pod(owner["template"]["metadata"]["labels"], owner["template"]["spec"])
            for name, owner in owners.items()
        }

    def all(self, *kinds):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] in kinds}

    def selected(self, selector):
        return {name for name, pod in self.pods.items() if matches(selector, pod.labels)}


build = cache(Overlay)


def matches(selector, labels):
    expressions = selector.get("matchExpressions", ())
    assert all(each["operator"] == "In" for each in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


def find_all(value, key):
    if isinstance(value, dict):
        if key in value:
            yield value[key]
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from find_all(each, key)
