"""The import path for `serve deploy`, `serve run` and KubeRay: `serve.deploy.builder:app`."""

from pathlib import Path
from typing import Any

from serve.config import Launch, ServerConfig
from serve.deploy.app import build_app
from serve.errors import StartupError
from serve.settings.file import as_text, read_file, without_version
from serve.settings.layers import Layer, dotted, nested
from serve.settings.load import load
from serve.settings.secrets import VARIABLES


def app(args: dict[str, Any]) -> Any:
    """Runs on the head node, so it needs no GPU, no weights and no vLLM."""
    return build_app(read_args(args))


def read_args(args: dict[str, Any]) -> ServerConfig:
    """`args` are the settings of a file. They win over those of a file that `config` names."""
    given = without_version(as_text(args, "args"), "args")
    file = given.pop("config", None)
    values = nested({tuple(key.split(".")): value for key, value in given.items()})
    layers = [read_file(Path(str(file)))] if file else []
    layers.append(Layer(values, lambda place: f"args, {dotted(place)}"))
    for layer in layers:
        for key in VARIABLES.keys() & layer.values.keys():
            raise StartupError(
                f"{layer.name((key,))}: Ray stores and shows a Serve config, so it must hold no "
                f"secret; set {VARIABLES[key]} on each node"
            )
    for key in Launch.model_fields.keys() & values.keys():
        raise StartupError(
            f"args, {key}: only `callseal serve` takes this; "
            "here Ray listens where the Serve config's http_options say"
        )
    config, _ = load(layers)
    return config.model_copy(update={"on_cluster": True})
