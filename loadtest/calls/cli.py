"""`callseal bench calls`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest.option_groups import ComparedResults, Server, benchmark


@benchmark
def calls(
    server: Server,
    results: ComparedResults,
    cases: Annotated[
        Path | None,
        Option(metavar="FILE", help="Cases as .jsonl or .jsonl.gz. Default: a built-in set."),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Send only the first N cases.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="Each reply's budget.")] = 256,
    tool_choice: Annotated[Literal["required", "auto"], Option()] = "required",
) -> None:
    """Measure how many tool calls are valid and right, and their time after the prefill."""
    from loadtest.calls.command import bench_calls
    from loadtest.calls.run import Settings

    bench_calls(
        server.target(),
        cases,
        limit,
        Settings(tool_choice=tool_choice, max_tokens=max_tokens),
        results.files(),
    )
