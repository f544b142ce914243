"""`callseal bench ttft`."""

import socket
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from pydantic import Field
from typer import Option

from loadtest.client.endpoint import Target
from loadtest.errors import BenchError
from loadtest.grading.validity import check_tool, name_of
from loadtest.harness import options
from loadtest.harness.command import ServerOrSaved, benchmark
from loadtest.harness.files import Files
from loadtest.harness.loops import measuring
from loadtest.ttft.locust_runner import run_locust
from loadtest.ttft.plan import Mix, Mode, Plan, Workload
from loadtest.ttft.report import report
from loadtest.ttft.run import TtftRun
from serve.tool_files import ToolFileError, read_tools

ToolCount = Annotated[int, Field(ge=1, le=1000)]


@benchmark()
def ttft(
    server: ServerOrSaved,
    files: Files,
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
    if server.saved:
        files.report_saved(TtftRun, server.saved, report)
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
        modes=options.parse_list("--modes", modes, Mode),
        tool_counts=options.parse_list("--tools", tools, ToolCount),
        mixes=options.parse_list("--mixes", mixes, Mix),
        requests=requests,
        uncached_requests=uncached_requests,
        max_seconds=max_seconds,
        own_tools=_own_tools(tools_file) if tools_file else None,
    )
    _check_plan(plan)
    earlier = files.earlier_runs(TtftRun)
    with server.connect() as endpoint:
        run = TtftRun.on(endpoint, files.own_label, workload=workload, samples=[])
    _measure(run, server.target(), plan, web_port if web else None)
    files.conclude([run, *earlier], report)
    if failures := [sample for sample in run.samples if sample.failed]:
        first = failures[0]
        raise BenchError(f"{len(failures)} failed; first {first.scenario.full_name}: {first.fault}")


def _measure(run: TtftRun, target: Target, plan: Plan, web_port: int | None) -> None:
    if web_port:
        _check_port(web_port)
        print(f"Press Start at http://127.0.0.1:{web_port}, then Ctrl-C here.", file=sys.stderr)

    with measuring(run) as progress:
        task = progress.add_task("warming up", total=plan.timed_requests)
        for sample in run_locust(target, plan, web_port):
            run.samples.append(sample)
            progress.update(task, advance=1, description=sample.scenario.full_name)
    if web_port and len(run.samples) >= plan.timed_requests:
        run.stopped_early = None  # Ctrl-C is the only way to close the page.


def _own_tools(path: Path) -> list[dict[str, object]]:
    try:
        return [tool.as_openai_tool() for tool in read_tools(path)]
    except ToolFileError as error:
        raise BenchError(str(error)) from None


def _check_plan(plan: Plan) -> None:
    if not plan.timed_requests:
        raise BenchError("these modes, mixes and request counts leave nothing to send")
    if plan.own_tools is None:
        return
    file = plan.workload.tools_file
    wanted = max(1, *(scenario.tools for scenario in plan.scenarios()))
    if wanted > len(plan.own_tools):
        raise BenchError(f"{file} has {len(plan.own_tools)} of {wanted} tools; lower --tools")
    for number, tool in enumerate(plan.own_tools, 1):
        try:
            check_tool(tool)
        except ValueError as error:
            raise BenchError(f"{file}, tool {number}: {error}") from None
    for name, count in Counter(map(name_of, plan.own_tools)).items():
        if count > 1:
            raise BenchError(f"{file} has {count} tools named {name!r}; names must differ")


def _check_port(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise BenchError(f"port {port} is taken; choose another with --web-port") from None
