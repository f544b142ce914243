"""The flags of `callseal serve`."""

from collections.abc import Mapping, Sequence
from typing import Any

from serve.errors import StartupError
from serve.settings.file import as_text, read_value
from serve.settings.layers import Layer, Place, dotted, nested


def read_command_line(flags: Mapping[str, tuple[str, Any]], pairs: Sequence[str]) -> list[Layer]:
    """`flags` has the flag and its value for each dotted key. `pairs` came with --set."""
    assigned: dict[Place, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise StartupError("--set takes KEY=VALUE, such as limits.tools=64")
        assigned[tuple(key.strip().split("."))] = read_value(text, f"--set {key}")

    def flag(place: Place) -> str:
        return next(
            (flags[key][0] for key in flags if dotted(place).startswith(key)), dotted(place)
        )

    given: dict[Place, Any] = {
        tuple(key.split(".")): value for key, (_, value) in flags.items() if value is not None
    }
    return [
        Layer(nested(assigned), lambda place: f"--set {dotted(place)}"),
        Layer(as_text(nested(given), "the command line"), flag),
    ]
