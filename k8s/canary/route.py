"""The HTTPRoute that shares the traffic out between deployments."""

from dataclasses import dataclass

from k8s.canary.kubectl import Kubectl, Object
from loadtest.errors import BenchError

Weights = dict[str, int]

_KIND = "httproutes.gateway.networking.k8s.io"


@dataclass(frozen=True)
class Route:
    kubectl: Kubectl
    name: str

    def weights(self) -> Weights:
        """Of the Services that get any traffic."""
        return self._weights(self.kubectl.get(_KIND, self.name))

    def set(self, weights: Weights, expected: Weights | None = None) -> None:
        """With `expected`, it refuses to undo what someone else has done meanwhile."""
        route = self.kubectl.get(_KIND, self.name)
        if expected not in (None, found := self._weights(route)):
            raise BenchError(f"someone else has changed {self.name} to {describe(found)}")
        generation = route["metadata"]["generation"]
        operations = [{"op": "test", "path": "/metadata/generation", "value": generation}]
        for index, backends in _backends(route).items():
            shared = [backends[0] | {"name": n, "weight": w} for n, w in weights.items()]
            path = f"/spec/rules/{index}/backendRefs"
            operations.append({"op": "replace", "path": path, "value": shared})
        self.kubectl.patch(_KIND, self.name, operations)

    def wait_for_gateway(self) -> None:
        self.kubectl.wait(_KIND, self.name, _unaccepted)

    def _weights(self, route: Object) -> Weights:
        splits = [
            {each["name"]: weight for each in backends if (weight := each.get("weight", 1))}
            for backends in _backends(route).values()
        ]
        if not splits or any(split != splits[0] for split in splits):
            raise BenchError(
                f"the rules of {self.name} do not all have the same backends; "
                "give Callseal an HTTPRoute of its own, like k8s/route.yaml"
            )
        return splits[0]


def describe(weights: Weights) -> str:
    total = sum(weights.values())
    return ", ".join(f"{name} {w / total:.0%}" for name, w in weights.items()) or "no backend"


def _backends(route: Object) -> dict[int, list[Object]]:
    rules = enumerate(route["spec"].get("rules", ()))
    return {index: rule["backendRefs"] for index, rule in rules if rule.get("backendRefs")}


def _unaccepted(route: Object) -> str | None:
    current = [
        condition
        for parent in route.get("status", {}).get("parents", ())
        for condition in parent["conditions"]
        if condition["type"] in ("Accepted", "ResolvedRefs")
        and condition.get("observedGeneration") == route["metadata"]["generation"]
    ]
    if not current:
        return "has not been taken up by a gateway; check its parentRefs"
    if refusals := [each for each in current if each["status"] != "True"]:
        return f"is refused by its gateway: {refusals[0]['message']}"
    return None
