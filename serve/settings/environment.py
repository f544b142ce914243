"""`CALLSEAL_LIMITS__TOOLS=64` sets `limits.tools`."""

import re
from collections.abc import Mapping
from typing import Any

from serve.settings.checks import KEYS
from serve.settings.file import read_value
from serve.settings.layers import Layer, Place, nested
from serve.settings.secrets import VARIABLES

_PREFIX = "CALLSEAL_"
_OF_A_SERVICE = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d")


def read_environment(environment: Mapping[str, str]) -> Layer:
    found: dict[Place, Any] = {
        (key,): environment.get(name, "").strip() for key, name in VARIABLES.items()
    }
    for name, text in sorted(environment.items()):
        place = _place(name)
        if not name.startswith(_PREFIX) or place[0] not in KEYS or place[0] in VARIABLES:
            continue
        # Kubernetes sets CALLSEAL_PORT=tcp://... beside a Service that is named callseal.
        if not text.startswith("tcp://"):
            found[place] = read_value(text, name)
    return Layer(nested({place: value for place, value in found.items() if value}), _variable)


def unread_variables(environment: Mapping[str, str]) -> list[str]:
    """Those that look like settings and are none. A misspelt guard must not pass in silence."""
    known = {*VARIABLES.values(), "CALLSEAL_CONFIG"}
    return [
        name
        for name, text in sorted(environment.items())
        if name.startswith(_PREFIX) and name not in known and not text.startswith("tcp://")
        if _place(name)[0] not in KEYS - VARIABLES.keys() and not _OF_A_SERVICE.search(name)
    ]


def _place(name: str) -> tuple[str, ...]:
    return tuple(name.removeprefix(_PREFIX).lower().split("__"))


def _variable(place: Place) -> str:
    keys = [step for step in place if isinstance(step, str)]
    return VARIABLES.get(keys[0]) or _PREFIX + "__".join(keys).upper()
