"""`CALLSEAL_LIMITS__TOOLS=64` sets `limits.tools`."""

from collections.abc import Mapping
from typing import Any

from serve.settings.checks import KEYS
from serve.settings.file import read_value
from serve.settings.layers import Layer, Place, nested
from serve.settings.secrets import VARIABLES

_PREFIX = "CALLSEAL_"


def read_environment(environment: Mapping[str, str]) -> Layer:
    found: dict[Place, Any] = {(key,): environment.get(name) for key, name in VARIABLES.items()}
    for name, text in sorted(environment.items()):
        place = tuple(name.removeprefix(_PREFIX).lower().split("__"))
        if not name.startswith(_PREFIX) or place[0] not in KEYS or place[0] in VARIABLES:
            continue
        # Kubernetes sets CALLSEAL_PORT=tcp://... beside a Service that is named callseal.
        if not text.startswith("tcp://"):
            found[place] = read_value(text, name)
    return Layer(nested({place: value for place, value in found.items() if value}), _variable)


def _variable(place: Place) -> str:
    keys = [step for step in place if isinstance(step, str)]
    return VARIABLES.get(keys[0]) or _PREFIX + "__".join(keys).upper()
