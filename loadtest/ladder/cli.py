"""`callseal bench ladder`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import PositiveInt, TypeAdapter
from typer import Option

from loadtest import options
from loadtest.option_groups import ComparedResults, Sending, ServerOrSaved, benchmark


@benchmark
def ladder(
    server: ServerOrSaved,
    sending: Sending,
    results: ComparedResults,
    budgets: Annotated[
        str, Option(metavar="N,...", help="The values of max_tokens.")
    ] = "1,2,3,5,8,16,32,64",
    max_tokens: Annotated[int, Option(min=2, help="The ample budget, for reference.")] = 512,
    on_truncation: Annotated[
        str | None,
        Option(metavar="POLICY,...", help="Callseal's policies to run. Default: finish,close."),
    ] = None,
    stream: Annotated[bool, Option("--stream", help="Ask for streams, not whole replies.")] = False,
    picture: Annotated[
        Path | None, Option(metavar="FILE.svg", help="Write the plot of classes alone.")
    ] = None,
    cases: options.Cases = None,
    limit: options.Limit = None,
    tool_choice: Annotated[Literal["required", "auto"], Option()] = "required",
    api: Annotated[
        Literal["chat", "responses", "messages"], Option(help="The API to send the cases to.")
    ] = "chat",
) -> None:
    """Measure what a client gets as max_tokens shrinks: a correct call, or how much less."""
    from loadtest.ladder.command import bench_ladder, report_saved

    files = results.files()
    server.check()
    if server.saved:
        report_saved(server.saved, files, picture)
        return
    bench_ladder(
        server.target(),
        cases or (),
        limit,
        sending.settings(
            tool_choice=tool_choice,
            max_tokens=max_tokens,
            stream=stream,
        ),
        options.parse_list("--budgets", budgets, TypeAdapter(PositiveInt)),
        files,
        picture,
        api,
        on_truncation,
    )
