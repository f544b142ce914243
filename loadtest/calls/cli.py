"""`callseal bench calls`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest import options


def calls(
    url: options.Url,
    cases: Annotated[
        Path | None,
        Option(metavar="FILE", help="Cases as .jsonl or .jsonl.gz. Default: a built-in set."),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Send only the first N cases.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="Each reply's budget.")] = 256,
    tool_choice: Annotated[Literal["required", "auto"], Option()] = "required",
    model: options.Model = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    label: options.Label = None,
    against: options.Against = None,
    json: options.JsonFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Measure how many tool calls are valid and right, and their time after the prefill."""
    with options.plain_errors():
        from loadtest.calls.command import bench_calls
        from loadtest.calls.run import Settings
        from loadtest.command import Files
        from loadtest.endpoint import Target

        bench_calls(
            Target(url=url, model=model, timeout=timeout, api_key=api_key),
            cases,
            limit,
            Settings(tool_choice=tool_choice, max_tokens=max_tokens),
            Files(json, html, against or (), label),
        )
