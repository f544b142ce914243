"""Each source of settings is a layer of plain values. A later layer wins, key by key."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from serve.errors import StartupError

Place = tuple[str | int, ...]

_LISTS = {
    *("served_names", "never_close", "always_close", "template_options", "more_api_keys"),
    *("origins", "methods", "headers"),
}
# Replacing these would let one flag take a guard, or a context limit, out of the file.
_ADDED_UP = {"engine_flags", "never_close"}


class Layer(NamedTuple):
    values: Mapping[str, Any]
    name: Callable[[Place], str]
    """What the operator calls a setting there: a flag, a variable, or a key in a file."""
    folder: Path = Path()
    """Where its relative paths start."""


def dotted(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return ascii("".join(steps).removeprefix("."))[1:-1]


def nested(flat: Mapping[Place, Any]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for place, value in flat.items():
        for step in reversed(place):
            value = {step: value}
        whole = _overlay(whole, value)
    return whole


def merge(layers: Sequence[Layer]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = _overlay(merged, layer.values)
    return {key: value for key, value in merged.items() if value is not None}


def source(layers: Sequence[Layer], place: Place) -> Layer:
    """The last layer that has the most of `place`."""

    def depth(layer: Layer) -> int:
        value: Any = layer.values
        for count, step in enumerate(place):
            if not isinstance(value, Mapping) or (value := value.get(step)) is None:
                return count
        return len(place)

    deepest: Layer = max(reversed(layers), key=depth)
    return deepest


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, given in over.items():
        old, new = merged.get(key), _as_list(key, given)
        if isinstance(new, Mapping):
            merged[key] = _overlay(old if isinstance(old, Mapping) else {}, new)
        elif key in _ADDED_UP and isinstance(old, list) and isinstance(new, list):
            merged[key] = old + new
        elif new is not None or key not in merged:
            merged[key] = new
    return merged


def _as_list(key: str, value: Any) -> Any:
    """A variable can hold only one line of text."""
    if isinstance(value, str) and key == "engine_flags":
        try:
            return shlex.split(value)
        except ValueError as error:
            raise StartupError(f"engine_flags: {error}") from None
    if isinstance(value, str) and key in _LISTS:
        return [item.strip() for item in value.split(",") if item.strip()]
    return value
