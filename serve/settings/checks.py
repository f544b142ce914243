"""Gives layers their types. An error names the flag, variable or key that is at fault."""

import dataclasses
import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from serve.config import Launch, ModelConfig, ServerConfig
from serve.errors import StartupError
from serve.settings.layers import Layer, Place, source
from serve.settings.secrets import VARIABLES

KEYS = {*ModelConfig.model_fields, *ServerConfig.model_fields, *Launch.model_fields} - {
    "on_cluster"
}
"""What may stand at the top of a file, besides its version."""

_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")
_PLAIN_WORDS = {
    "tuple_type": "give a list",
    "string_type": "give one value, not a list or a mapping",
    "dict_type": "give a mapping, such as {name: value}",
    "model_type": "give a mapping of its settings",
    "dataclass_type": "give a mapping of its settings",
    "missing": "this is required",
}

Section = TypeVar("Section", bound=BaseModel)


def check_keys(layer: Layer, known: set[str]) -> None:
    for key in layer.values:
        if key in KEYS - known:
            raise StartupError(f"{layer.name((key,))}: all models share this; move it to the top")
        if key not in known:
            raise _unknown(layer, (key,), known)


def validate(kind: type[Section], values: Mapping[str, Any], layers: Sequence[Layer]) -> Section:
    """Takes from `values` what `kind` has a field for."""
    try:
        return kind.model_validate({key: values[key] for key in kind.model_fields if key in values})
    except ValidationError as error:
        # A misspelt key is also a missing one, and its spelling is the thing to tell.
        fault = max(error.errors(), key=lambda each: each["type"] in _UNKNOWN)
    layer = source(layers, fault["loc"])
    if fault["type"] in _UNKNOWN:
        raise _unknown(layer, fault["loc"], _keys_beside(kind, fault["loc"]))
    raise StartupError(f"{layer.name(fault['loc'])}: {_complaint(fault)}")


def _complaint(fault: ErrorDetails) -> str:
    advice = _PLAIN_WORDS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    advice = advice[0].lower() + advice[1:].partition(", unable to")[0]
    if isinstance(fault["input"], str) and fault["loc"][0] not in VARIABLES:
        return f"got {fault['input']!a:.60}; {advice}"
    return advice


def _unknown(layer: Layer, place: Place, known: set[str]) -> StartupError:
    # A secret becomes part of its key when the space after the colon is missing.
    key = re.split(r"[:= ]", str(place[-1]))[0]
    close = difflib.get_close_matches(key, known, n=1)
    advice = f"did you mean {close[0]}?" if close else f"there are {', '.join(sorted(known))}"
    return StartupError(f"{layer.name((*place[:-1], key))}: there is no such setting; {advice}")


def _keys_beside(kind: Any, place: Place) -> set[str]:
    for step in place[:-1]:
        kind = get_args(kind)[0] if isinstance(step, int) else get_type_hints(kind)[step]
        if type(None) in get_args(kind):
            kind = get_args(kind)[0]
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    return set(getattr(kind, "model_fields", None) or kind._fields)
