"""Finds a model's files, asking the Hugging Face hub only if they are not on disk."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from serve.errors import StartupError

_BESIDE_WEIGHTS = ["*.json", "*.jinja", "*.txt", "*.model", "*.py"]
_IN_SUBFOLDERS = ["*/*"]


def find_model(model: str, revision: str | None = None, weights: bool = True) -> Path:
    if Path(model).is_dir():
        if not Path(model, "config.json").exists():
            raise StartupError(f"{model} is not a model's folder: it has no config.json")
        return Path(model).resolve()
    if not weights:
        return download(model, "a model", _BESIDE_WEIGHTS, _has_tokenizer, revision)
    wanted = [*_BESIDE_WEIGHTS, "*.safetensors"]
    downloaded = download(model, "a model", wanted, _has_weights, revision)
    if not _has_weights(downloaded):
        raise StartupError(f"{model} has no safetensors weights; download it and pass its folder")
    return downloaded


def download(
    name: str,
    kind: str,
    wanted: list[str],
    is_whole: Callable[[Path], bool],
    revision: str | None = None,
) -> Path:
    """The hub is not asked if a whole copy is on disk."""
    from huggingface_hub import snapshot_download

    def snapshot(offline: bool) -> Path:
        folder = snapshot_download(
            name,
            revision=revision,
            allow_patterns=wanted,
            ignore_patterns=_IN_SUBFOLDERS,
            local_files_only=offline,
        )
        return Path(folder)

    with suppress(OSError, ValueError):
        if is_whole(on_disk := snapshot(offline=True)):
            return on_disk
    try:
        return snapshot(offline=False)
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise StartupError(
            f"{name} is neither a folder nor {kind} that the Hugging Face hub gave us: {error}"
        ) from None


def tokenizer_flags(model: str) -> list[str]:
    """For Mistral's folders vLLM would pick Mistral's own tokenizer, which runs no template."""
    is_mistrals = any(Path(model).glob("consolidated*.safetensors"))
    return ["--tokenizer-mode=hf"] if is_mistrals else []


def _has_tokenizer(folder: Path) -> bool:
    return (folder / "tokenizer_config.json").exists()


def _has_weights(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    if not index.exists():
        return (folder / "model.safetensors").exists()
    shards = set(json.loads(index.read_bytes())["weight_map"].values())
    return all((folder / shard).exists() for shard in shards)
