"""Reads the values of vLLM's flags, in the forms that `vllm serve` takes."""

import json
from collections.abc import Sequence
from typing import Any

from serve.errors import StartupError

_EXAMPLES = {list: '["a", "b"]', dict: '{"key": "value"}'}


def read_json(flag: str, text: str | None, kind: type[list[Any] | dict[str, Any]]) -> Any:
    if text is None:
        return None
    if not isinstance(value := _parsed(text), kind):
        raise StartupError(f"{flag}: got {text!a:.60}; give JSON such as '{_EXAMPLES[kind]}'")
    return value


def read_lora_modules(items: Sequence[str] | None) -> dict[str, str] | None:
    adapters: dict[str, str] = {}
    for item in filter(None, items or ()):
        for name, path in _named_paths(item):
            if adapters.setdefault(name, path) != path:
                raise StartupError(f"--lora-modules: two adapters are called {name!r}")
    return adapters or None


def _named_paths(item: str) -> list[tuple[str, str]]:
    name, equals, path = item.partition("=")
    if equals and not item.lstrip().startswith(("{", "[")):
        return [(name, path)]
    parsed = _parsed(item)
    entries = parsed if isinstance(parsed, list) else [parsed]
    for entry in entries:
        if not isinstance(entry, dict) or not (entry.get("name") and entry.get("path")):
            raise StartupError(
                f"--lora-modules: got {item!a:.60}; "
                """give NAME=PATH, or '{"name": "NAME", "path": "PATH"}'"""
            )
        # `base_model_name` is only a label to vLLM too.
        for key in entry.keys() - {"name", "path", "base_model_name"}:
            if entry[key]:
                raise StartupError(f"--lora-modules: {key!r} is not supported; leave it out")
    return [(str(entry["name"]), str(entry["path"])) for entry in entries]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
