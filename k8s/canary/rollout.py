"""The procedure: gate, shift, hold, gate again; and on any other outcome, shift back."""

import signal
import time
from collections.abc import Callable, Sequence

from k8s.canary.kubectl import Kubectl, Object
from k8s.canary.route import Route, Weights, describe
from loadtest.errors import BenchError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_RETRY_S = 2


def promote(
    route: Route, new: str, gate: Callable[[], None], steps: Sequence[int], hold_s: float
) -> None:
    """Ends with all the traffic on `new`, or raises with none of it there."""
    weights = route.weights()
    old = _the_other(route, weights, new)
    _stop_on_signals()
    try:
        _wait_until_ready(route.kubectl, new)
        gate()
        for percent in steps:
            wanted = {name: w for name, w in ((old, 100 - percent), (new, percent)) if w}
            route.set(wanted, expected=weights)
            weights = wanted
            route.wait_for_gateway()
            print(f"Traffic: {describe(weights)}. Holding for {hold_s:g} s.", flush=True)
            time.sleep(hold_s)
            gate()
        route.set(weights, expected=weights)  # It may have been changed during the last hold.
    except BaseException:
        _ignore_signals()
        _restore(route, old)
        raise
    print(f"Promoted: {new} has all the traffic.")


def roll_back(route: Route, old: str) -> None:
    _wait_until_ready(route.kubectl, old)
    _restore(route, old)


def _the_other(route: Route, weights: Weights, new: str) -> str:
    others = weights.keys() - {new}
    if len(others) != 1:
        raise BenchError(
            f"{route.name} sends its traffic to {describe(weights)}; "
            f"promoting {new} takes exactly one other deployment to move it from"
        )
    return others.pop()


def _restore(route: Route, old: str) -> None:
    deadline = time.monotonic() + route.kubectl.patience_s
    while True:
        try:
            if route.weights().keys() != {old}:
                route.set({old: 100})
            route.wait_for_gateway()
        except BenchError as error:
            if time.monotonic() > deadline:
                raise BenchError(
                    f"NOT ROLLED BACK: {error}; then run `python -m k8s.canary rollback {old}`"
                ) from None
            time.sleep(_RETRY_S)
        else:
            print(f"Rolled back: {old} has all the traffic.", flush=True)
            return


def _wait_until_ready(kubectl: Kubectl, name: str) -> None:
    kubectl.wait("rayservices.ray.io", name, _unready)


def _unready(service: Object) -> str | None:
    status = service.get("status", {})
    holding = {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}
    return None if "Ready" in holding else "is not Ready; see `kubectl describe rayservice`"


def _stop_on_signals() -> None:
    def stop(*_: object) -> None:
        _ignore_signals()
        raise BenchError("interrupted")

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)


def _ignore_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
