"""`callseal bench awkward`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loadtest.option_groups import LabelledResults, Server, benchmark


@benchmark
def awkward(
    server: Server,
    results: LabelledResults,
    kind: Annotated[list[str] | None, Option(help="A built-in kind. Default: all.")] = None,
    body: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A chat request of your own, as JSON.")
    ] = None,
    at_once: Annotated[int, Option(min=1, help="The most that are sent together.")] = 8,
    seconds: Annotated[
        float | None, Option(min=0.1, help="Draw kinds and sizes at random for this long.")
    ] = None,
    seed: Annotated[int, Option()] = 0,
) -> None:
    """Send requests that are dear to serve, and measure what they do to other clients."""
    from loadtest.awkward.command import bench_awkward

    target = server.target()
    files = results.files()
    bench_awkward(target, kind or (), body or (), at_once, seconds, seed, files)
