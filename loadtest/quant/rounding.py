"""`python -m loadtest.quant.rounding`: makes a rung where there is no kernel for a format."""

import json
import math
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from loadtest.errors import BenchError, plain_errors
from loadtest.quant.recipe import Recipe

_NEEDED = ("torch", "safetensors", "huggingface_hub")
# Weights in any other format stay behind, or a loader might take them for the rounded ones.
_COMPANIONS = (".json", ".jinja", ".txt", ".model", ".tiktoken", ".py")


def round_model(model: str, out: Path, bits: int, group_size: int) -> Recipe:
    """`out` appears whole, or not at all."""
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        raise BenchError(f"rounding needs {', '.join(missing)}; install the cpu or gpu extra")
    if out.exists():
        raise BenchError(f"{out} exists; name a new folder")
    source = _find(model)
    _check_unrounded(source)
    try:
        with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
            draft = Path(scratch, out.name)
            draft.mkdir()
            recipe = _round_folder(model, source, draft, bits, group_size)
            draft.rename(out)
    except OSError as error:
        raise BenchError(f"cannot make {out}: {error.strerror or error}") from None
    return recipe


def _round_folder(model: str, source: Path, out: Path, bits: int, group_size: int) -> Recipe:
    from loadtest.quant.weights import Tally, round_file

    tally = Tally()
    for path in sorted(source.iterdir()):
        if path.suffix == ".safetensors":
            round_file(path, out / path.name, bits, group_size, tally)
        elif path.suffix in _COMPANIONS:
            shutil.copyfile(path, out / path.name)
    if not tally.squared_weight:
        raise BenchError(f"{model} has no linear weights in a .safetensors file")
    recipe = Recipe(
        source=model,
        bits=bits,
        group_size=group_size,
        tensors=tally.tensors,
        relative_error=math.sqrt(tally.squared_error / tally.squared_weight),
    )
    recipe.write(out)
    # safetensors writes for the owner alone, and a server may run as another user.
    for weights in out.glob("*.safetensors"):
        shutil.copymode(out / "config.json", weights)
    return recipe


def _find(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    wanted = [f"*{suffix}" for suffix in (".safetensors", *_COMPANIONS)]
    try:
        return Path(
            snapshot_download(
                model, allow_patterns=wanted, ignore_patterns=["*/*"], local_files_only=True
            )
        )
    except (OSError, ValueError):
        raise BenchError(
            f"{model} is neither a folder nor in the Hugging Face cache; `hf download` it first"
        ) from None


def _check_unrounded(source: Path) -> None:
    try:
        config = json.loads((source / "config.json").read_bytes())
    except (OSError, ValueError):
        raise BenchError(f"{source} is not a model's folder: it has no valid config.json") from None
    if Recipe.in_folder(source) or (isinstance(config, dict) and config.get("quantization_config")):
        raise BenchError(f"{source} is quantised already; start from the full-precision model")


def main(
    model: Annotated[str, typer.Argument(help="A folder, or a name in the Hugging Face cache.")],
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    bits: Annotated[int, typer.Option(min=2, max=8, help="Bits for each weight.")],
    group_size: Annotated[
        int, typer.Option(min=2, max=65536, help="Weights that share a scale.")
    ] = 128,
) -> None:
    """Round a model's linear weights to integers, and save them in the dtype that they had."""
    with plain_errors():
        recipe = round_model(model, out, bits, group_size)
    typer.echo(f"{out}: {recipe.tensors} tensors {recipe}, {recipe.relative_error:.2%} error")


if __name__ == "__main__":
    typer.run(main)
