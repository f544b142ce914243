"""The YAML file. Every scalar stays text until its setting's type is known.

YAML's own guesses would read `replicas: 1:4` as 64, and `jump: off` as false."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from serve.errors import StartupError
from serve.settings.layers import Layer, dotted

FORMAT_VERSION = 1

_MOST_VALUES = 100_000  # Aliases can make a few lines stand for any number.
_KEPT_GUESSES = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in guesses if tag in _KEPT_GUESSES]
        for first, guesses in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in lines:
                problem = f"{dotted((key.value,))} is also set on line {lines[key.value]}"
                raise yaml.MarkedYAMLError(
                    problem=f"{problem}; keep one", problem_mark=key.start_mark
                )
            lines[key.value] = key.start_mark.line + 1
        return node


def read_file(path: Path) -> Layer:
    try:
        document = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(document, dict):
        raise StartupError(
            f"{path} holds no settings; begin it with `version: {FORMAT_VERSION}` "
            "and `model: NAME`, each on a line of its own"
        )
    if "applications" in document:
        raise StartupError(f"{path} is a config for Ray Serve; give it to `serve deploy`")
    values = without_version(document, str(path))
    return Layer(values, lambda place: f"{path}, {dotted(place)}", path.parent)


def without_version(document: Mapping[str, Any], title: str) -> dict[str, Any]:
    """A file that states no version is of the first."""
    version = str(document.get("version") or 1)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
        raise StartupError(f"{title}, version: write `version: {FORMAT_VERSION}`")
    if int(version) > FORMAT_VERSION:
        raise StartupError(
            f"{title} has version {version}, and this Callseal reads up to {FORMAT_VERSION}; "
            "upgrade Callseal"
        )
    return {key: value for key, value in document.items() if key != "version"}


def read_value(text: str, title: str) -> Any:
    """One setting outside a file. A list or a mapping is written as on one line of YAML."""
    text = text.strip()
    is_yaml = text[:1] + text[-1:] in ("[]", "{}")
    return _parse(text, title) if is_yaml else text or None


def _parse(text: bytes | str, title: str) -> Any:
    """Its errors give a line and never the line's text, which may hold a secret."""
    try:
        return as_text(yaml.load(text, _Loader), title)
    except yaml.MarkedYAMLError as error:
        problem = re.sub(r"""(?<= )(['"])[^'"]{3,}.*\1""", "...", error.problem or "")
        if "'\\t'" in problem:
            problem = "found a tab; indent with spaces"
        elif "alias" in f"{error.context} {problem}":
            problem += "; put a value that begins with * in quotes"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise StartupError(f"{title}, line {line}: {problem}") from None
    except yaml.YAMLError:
        raise StartupError(f"{title} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, KeyError):
        raise StartupError(f"{title} has a value that does not fit its !!tag") from None
    except RecursionError:
        raise StartupError(f"{title} is nested too deeply, or refers to itself") from None


def as_text(document: Any, title: str) -> Any:
    """With numbers and booleans written out, so that `true` cannot pass for 1."""
    budget = iter(range(_MOST_VALUES))

    def written(value: Any) -> Any:
        if next(budget, None) is None:
            raise StartupError(f"{title} holds more than {_MOST_VALUES:,} values")
        if isinstance(value, Mapping):
            return {str(key): written(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [written(item) for item in value]
        if isinstance(value, bool):
            return str(value).lower()
        return None if value is None else str(value)

    return written(document)
