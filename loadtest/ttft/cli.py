"""`callseal bench ttft`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter
from typer import Option

from loadtest import options
from loadtest.errors import BenchError
from loadtest.option_groups import ComparedResults, ServerOrSaved, benchmark
from loadtest.ttft.plan import Mix, Mode, Plan, Workload
from serve.tool_files import ToolFileError, read_tools

ToolCount = Annotated[int, Field(ge=1, le=1000)]


@benchmark
def ttft(
    server: ServerOrSaved,
    results: ComparedResults,
    tools: Annotated[str, Option(metavar="N,...", help="Tools in a request.")] = "1,10,50",
    modes: Annotated[
        str, Option(metavar="MODE,...", help="tool_choice required or named, or response_format.")
    ] = ",".join(Mode),
    mixes: Annotated[str, Option(metavar="MIX,...", help=f"Of {', '.join(Mix)}.")] = "cold,warm",
    tools_file: Annotated[
        Path | None, Option(metavar="FILE", help="Your tools. Default: generated ones.")
    ] = None,
    requests: Annotated[
        int, Option(min=0, max=10**6, help="For each mix, mode and tool count.")
    ] = 20,
    uncached_requests: Annotated[
        int, Option(min=0, max=10**6, help="The same, with prompts that are not cached.")
    ] = 3,
    new_tools: Annotated[
        int | None,
        Option(min=1, help="Only this many tools of a cold request are new. Default: all."),
    ] = None,
    keep_bounds: Annotated[
        bool, Option("--keep-bounds", help="Leave each maxLength of a new tool as it is.")
    ] = False,
    max_tokens: Annotated[
        int, Option(min=1, help="Each reply's budget, except under tight.")
    ] = 128,
    extra_body: Annotated[
        str, Option(metavar="JSON", help="More fields for each request, such as temperature.")
    ] = "{}",
    users: Annotated[int, Option(min=1, max=1000, help="Concurrent Locust users.")] = 1,
    pause: Annotated[float, Option(min=0, help="Idle seconds before each timed request.")] = 0.2,
    max_seconds: Annotated[int, Option(min=1, help="Stop and report after this long.")] = 3600,
    web: Annotated[bool, Option("--web", help="Start and watch from Locust's page.")] = False,
    web_port: Annotated[int, Option(min=1, max=65535)] = 8089,
) -> None:
    """Measure what a schema that the server has never seen adds to the time to first token."""
    from loadtest.ttft.command import bench_ttft, report_saved

    files = results.files()
    server.check()
    if server.saved:
        report_saved(server.saved, files)
        return
    files.check(tools_file)
    workload = Workload(
        tools_file=tools_file.name if tools_file else None,
        new_tools=new_tools,
        keep_bounds=keep_bounds,
        max_tokens=max_tokens,
        users=users,
        pause=pause,
        extra_body=options.parse_extra_body(extra_body),
    )
    plan = Plan(
        workload=workload,
        modes=options.parse_list("--modes", modes, TypeAdapter(Mode)),
        tool_counts=options.parse_list("--tools", tools, TypeAdapter(ToolCount)),
        mixes=options.parse_list("--mixes", mixes, TypeAdapter(Mix)),
        requests=requests,
        uncached_requests=uncached_requests,
        max_seconds=max_seconds,
        own_tools=_own_tools(tools_file) if tools_file else None,
    )
    bench_ttft(
        server.target(),
        plan,
        web_port if web else None,
        files,
    )


def _own_tools(path: Path) -> list[dict[str, object]]:
    try:
        return [tool.as_openai_tool() for tool in read_tools(path)]
    except ToolFileError as error:
        raise BenchError(str(error)) from None
