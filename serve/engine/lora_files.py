"""Finds a LoRA adapter's files, and checks them as far as can be done without vLLM."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from serve.errors import StartupError
from serve.model.hub import download

_CONFIG = "adapter_config.json"
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin", "adapter_model.pt")
_UNPACKED = ("F16", "BF16", "F32")  # Quantised weights may be stored in another shape.


def find_adapters(adapters: Mapping[str, str], model: Path) -> dict[str, str]:
    """The folder of each, which is downloaded if need be."""
    folders = {}
    for name, source in adapters.items():
        try:
            if not (folder := Path(source)).is_absolute():
                folder = download(source, "an adapter", [_CONFIG, *_WEIGHTS], _has_weights)
            _check(folder, model)
        except StartupError as error:
            raise StartupError(f"adapter {name!r}: {error}") from None
        folders[name] = str(folder)
    return folders


def rank_of(folder: Path) -> int:
    """The largest among its modules."""
    try:
        settings = json.loads((folder / _CONFIG).read_bytes())
        return int(max([settings["r"], *(settings.get("rank_pattern") or {}).values()]))
    except OSError as error:
        raise StartupError(
            f"cannot read {folder / _CONFIG}: {error.strerror}; give the folder that PEFT saved"
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StartupError(f'{folder / _CONFIG} is not a LoRA config with a rank "r"') from None


def _has_weights(folder: Path) -> bool:
    return any((folder / name).exists() for name in _WEIGHTS)


def _check(folder: Path, model: Path) -> None:
    """vLLM would pad the weights of an adapter for a smaller model, and serve nonsense."""
    rank_of(folder)
    if not _has_weights(folder):
        raise StartupError(f"{folder} has no {_WEIGHTS[0]}")
    ours = _tensors(folder / _WEIGHTS[0]) if (folder / _WEIGHTS[0]).exists() else {}
    theirs = {
        name: tensor["shape"]
        for shard in model.glob("model*.safetensors")
        for name, tensor in _tensors(shard).items()
        if tensor.get("dtype") in _UNPACKED
    }
    for name in ours:
        module, is_first, _ = name.partition(".lora_A.weight")
        second = ours.get(f"{module}.lora_B.weight")
        module = module.removeprefix("base_model.model.")
        if is_first and second and (shape := theirs.get(f"{module}.weight")):
            fitted = [second["shape"][0], ours[name]["shape"][-1]]
            if sorted(fitted) != sorted(shape):
                raise StartupError(
                    f"it was trained for another model: its {module} has the shape {fitted}, "
                    f"and this model's {shape}"
                )


def _tensors(file: Path) -> dict[str, Any]:
    """The header of a safetensors file. Their library would import torch, or numpy at least."""
    try:
        with file.open("rb") as stream:
            (length,) = struct.unpack("<Q", stream.read(8))
            return dict(json.loads(stream.read(min(length, 2**27))))
    except (OSError, ValueError, TypeError, struct.error):
        raise StartupError(f"{file} is not a safetensors file; fetch it again") from None
