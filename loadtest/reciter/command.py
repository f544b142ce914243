"""`callseal bench reciter`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from loadtest.errors import BenchError
from loadtest.harness.command import benchmark
from serve.engine.platform import hide_media_packages


@benchmark()
def reciter(
    tokenizer: Annotated[
        str, Argument(help="A folder or a name on the hub, with a chat template for tools.")
    ],
    out: Annotated[Path, Argument(help="A new folder for the model.")],
    steps: Annotated[int, Option(min=20, help="Of training.")] = 900,
    seed: Annotated[int, Option(min=0, max=2**32, help="For the weights and the batches.")] = 0,
) -> None:
    """Build the tiny model that `bench speed --scenarios recital` measures servers with."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise BenchError("building the model needs Callseal's cpu or gpu extra")
    hide_media_packages()
    from loadtest.reciter.build import build
    from loadtest.reciter.cases import recitations

    build(tokenizer, recitations(), out, steps, seed)
