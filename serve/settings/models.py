"""Each model's settings: the file's top level, then its entry in `models`, then the rest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from serve.calibration import Calibration
from serve.config import ModelConfig
from serve.engine.flags import read_flags
from serve.errors import StartupError
from serve.settings.checks import check_keys, validate
from serve.settings.layers import Layer, merge, source
from serve.settings.vllm_front_end import check_engine_flags


def read_models(layers: Sequence[Layer], dialects: Sequence[str]) -> list[ModelConfig]:
    models = [_read_model(stack, dialects) for stack in _stacks(layers)]
    names = [name for model in models for name in (*{*model.served_names}, *model.adapters)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise StartupError(
            f"two models are called {twice!r}; give each its own served_names and adapters"
        )
    deployments = deployment_names(models)
    if twice := next((name for name in deployments if deployments.count(name) > 1), None):
        raise StartupError(f"two deployments are called {twice!r}; set `deployment` for a model")
    return models


def deployment_names(models: Sequence[ModelConfig]) -> list[str]:
    """For each model, and then the two that they share."""
    names = [f"Replica-{re.sub(r'[^A-Za-z0-9]+', '-', each.served_names[0])}" for each in models]
    names[0] = "Replica"
    chosen = (model.deployment or name for model, name in zip(models, names, strict=True))
    return [*chosen, "Grammars", "Ingress"]


def path_of(key: str, text: str, layers: Sequence[Layer]) -> Path:
    return _path_in(source(layers, (key,)), text)


def _path_in(layer: Layer, text: str) -> Path:
    return (layer.folder / Path(text).expanduser()).absolute()


def _stacks(layers: Sequence[Layer]) -> list[list[Layer]]:
    """A later layer that names a model picks it from the list, or takes the list's place."""
    listing = source(layers, ("models",))
    entries = listing.values.get("models")
    if entries is None:
        return [list(layers)]
    if listing.values.get("model"):
        raise StartupError(f"{listing.name(('models',))}: give `model` or `models`, not both")
    if not isinstance(entries, list) or not entries:
        raise StartupError(f"{listing.name(('models',))}: give a list of at least one model")
    after = layers.index(listing) + 1
    stacks = [
        [*layers[:after], _entry(listing, index, entry), *layers[after:]]
        for index, entry in enumerate(entries)
    ]
    if named := merge(layers[after:]).get("model"):
        picked = [stack for stack in stacks if stack[after].values["model"] == named]
        return picked or [list(layers)]
    return stacks


def _entry(listing: Layer, index: int, entry: Any) -> Layer:
    values = entry if isinstance(entry, Mapping) else {"model": entry}
    layer = Layer(values, lambda place: listing.name(("models", index, *place)), listing.folder)
    check_keys(layer, set(ModelConfig.model_fields))
    if not values.get("model"):
        raise StartupError(f"{layer.name(('model',))}: this is required")
    return layer


def _read_model(layers: Sequence[Layer], dialects: Sequence[str]) -> ModelConfig:
    values = merge(layers)
    if not values.get("model"):
        raise StartupError("no model is named; give MODEL first, or `model:` in the config")
    stored = values.get("calibration")
    if isinstance(stored, str):
        values["calibration"] = Calibration.read(path_of("calibration", stored, layers))
    elif stored is not None:
        place = source(layers, ("calibration",)).name(("calibration",))
        raise StartupError(f"{place}: give the path of a file from `callseal bench calibrate`")
    model = validate(ModelConfig, {"served_names": []} | values, layers)

    place = source(layers, ("engine_flags",)).name(("engine_flags",))
    check_engine_flags(model.engine_flags, place)
    flagged = read_flags(model.engine_flags).served_model_name
    names = tuple(flagged or model.served_names or [model.model])
    if model.dialect and model.dialect not in dialects:
        place = source(layers, ("dialect",)).name(("dialect",))
        raise StartupError(f"{place} is one of {', '.join(dialects)}, not {model.dialect!r}")
    if model.calibration.model not in (None, *names):
        raise StartupError(
            f"{stored} was fitted on {model.calibration.model!r}, which is not served here; "
            'fit it again, or take "model" out of the file'
        )
    found = {
        "model": _folder_or_name(model.model, source(layers, ("model",))),
        "adapters": {
            name: _folder_or_name(given, source(layers, ("adapters", name)))
            for name, given in model.adapters.items()
        },
        "chat_template": model.chat_template and _read_template(model.chat_template, layers),
    }
    return model.model_copy(update=found | {"served_names": names})


def _folder_or_name(given: str, layer: Layer) -> str:
    folder = _path_in(layer, given)
    return str(folder) if given.startswith((".", "~")) or folder.is_dir() else given


def _read_template(given: str, layers: Sequence[Layer]) -> str:
    """As in vLLM, it is a file or the template itself."""
    if "{{" in given or "{%" in given:
        return given
    path = path_of("chat_template", given, layers)
    place = source(layers, ("chat_template",)).name(("chat_template",))
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StartupError(f"{place}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise StartupError(f"{place}: {path} is not UTF-8 text; save it as UTF-8") from None
    if "{{" not in text:
        raise StartupError(f"{place}: {path} is not a Jinja template")
    return text
