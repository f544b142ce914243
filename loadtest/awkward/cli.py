"""`callseal bench awkward`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loadtest import options


def awkward(
    url: options.Url,
    kind: Annotated[list[str] | None, Option(help="A built-in kind. Default: all.")] = None,
    body: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A chat request of your own, as JSON.")
    ] = None,
    at_once: Annotated[int, Option(min=1, help="The most that are sent together.")] = 8,
    seconds: Annotated[
        float | None, Option(min=0.1, help="Draw kinds and sizes at random for this long.")
    ] = None,
    seed: Annotated[int, Option()] = 0,
    model: options.Model = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    label: options.Label = None,
    json: options.JsonFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Send requests that are dear to serve, and measure what they do to other clients."""
    with options.plain_errors():
        from loadtest.awkward.command import bench_awkward
        from loadtest.command import Files
        from loadtest.endpoint import Target

        target = Target(url=url, model=model, timeout=timeout, api_key=api_key)
        files = Files(json, html, (), label)
        bench_awkward(target, kind or (), body or (), at_once, seconds, seed, files)
