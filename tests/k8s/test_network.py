"""Who may call whom, by the rules of NetworkPolicy."""

import pytest

from tests.k8s.manifests import matches

# Each has the labels of its namespace, and its own.
OUTSIDERS = {
    "gateway": ({"callseal-client": "true"}, {}),
    "operator": ({}, {"app.kubernetes.io/component": "kuberay-operator"}),
    "dns": ({"kubernetes.io/metadata.name": "kube-system"}, {}),
    "stranger": ({}, {"app.kubernetes.io/part-of": "callseal"}),
}


def is_peer(overlay, peer, name):
    namespace, labels = OUTSIDERS.get(name) or ({}, overlay.pods[name].labels)
    if "namespaceSelector" in peer:
        placed = matches(peer["namespaceSelector"], namespace)
    else:
        placed = name in overlay.pods
    return placed and matches(peer.get("podSelector", {}), labels)


def lets(overlay, pod, direction, other, port):
    policies = [
        spec
        for spec in (policy["spec"] for policy in overlay.all("NetworkPolicy").values())
        if direction in spec["policyTypes"] and pod in overlay.selected(spec["podSelector"])
    ]
    side = "from" if direction == "Ingress" else "to"
    return not policies or any(
        any(is_peer(overlay, peer, other) for peer in rule[side]) if side in rule else True
        for spec in policies
        for rule in spec.get(direction.lower(), ())
        if "ports" not in rule or port in [each["port"] for each in rule["ports"]]
    )


@pytest.mark.parametrize(
    ("target", "port", "callers"),
    [
        ("front", 8000, "gateway operator head engine front"),
        ("head", 8265, "operator head engine front"),
        ("head", 6379, "head engine front"),
        ("engine", 10002, "head engine front"),
        ("grammar-redis", 6379, "front"),
        ("gcs-redis", 6379, "head"),
        ("dns", 53, "head engine front"),
        ("stranger", 443, "head engine"),
        ("stranger", 80, ""),
    ],
)
def test_only_those_who_need_a_port_reach_it(overlay, target, port, callers):
    allowed = {
        caller
        for caller in [*overlay.pods, *(OUTSIDERS if target in overlay.pods else ())]
        if lets(overlay, caller, "Egress", target, port)
        and lets(overlay, target, "Ingress", caller, port)
    }
    assert allowed == set(callers.split())
