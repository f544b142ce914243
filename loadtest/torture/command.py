"""`callseal bench torture`."""

import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest.errors import BenchError, CheckFailed
from loadtest.harness import options
from loadtest.harness.command import Server, benchmark
from loadtest.harness.files import Files
from loadtest.torture.agent import run_agents
from loadtest.torture.records import Fate, Settings, TortureRun
from loadtest.torture.report import report
from loadtest.torture.tasks import BUILT_IN_TASKS, read_tasks

_POLICY = "For Callseal. Default: the server's own."


@benchmark()
def torture(
    server: Server,
    files: Files,
    tasks: Annotated[
        Path | None,
        Option(metavar="FILE", help="Tasks or labelled cases, as JSON Lines. Default: built in."),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the first N tasks.")] = None,
    repeats: Annotated[int, Option(min=1, max=10**4, help="Attempts at each task.")] = 3,
    max_turns: Annotated[int, Option(min=1, help="Requests before a task is given up.")] = 6,
    cut_share: Annotated[float, Option(min=0, max=1, help="Of turns, those that are cut.")] = 0.5,
    max_cut: Annotated[int, Option(min=1, max=10**6, help="The most that a cut turn gets.")] = 24,
    max_tokens: Annotated[int, Option(min=1, help="The budget of the other turns.")] = 128,
    seed: Annotated[int, Option(help="Decides the budgets, and which turns stream.")] = 0,
    destructive: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Deny these tools' closed calls. Default: delete_*."),
    ] = None,
    fail_on_malformed: Annotated[
        bool,
        Option("--fail-on-malformed", help="Exit with 3 on a malformed call or a failed request."),
    ] = False,
    tool_choice: Annotated[Literal["required", "auto"], Option()] = "required",
    on_truncation: Annotated[
        Literal["finish", "close", "drop", "error"] | None, Option(help=_POLICY)
    ] = None,
    on_override: Annotated[Literal["retry", "force", "error"] | None, Option(help=_POLICY)] = None,
    temperature: options.Temperature = 0.0,
    concurrency: Annotated[int, Option(min=1, max=1000, help="Agents at once.")] = 1,
) -> None:
    """Run agent loops on mock tools, with budgets cut at random, and count what goes wrong."""
    for flag, number in (("--cut-share", cut_share), ("--temperature", temperature)):
        if not math.isfinite(number):
            raise BenchError(f"{flag} {number}: give a number such as 0.5")
    files.check(tasks)
    settings = Settings(
        seed=seed,
        repeats=repeats,
        max_turns=max_turns,
        cut_share=cut_share,
        max_cut=max_cut,
        max_tokens=max_tokens,
        tool_choice=tool_choice,
        temperature=temperature,
        destructive=tuple(destructive or Settings().destructive),
        concurrency=concurrency,
        on_truncation=on_truncation,
        on_override=on_override,
    )
    chosen = read_tasks(tasks or BUILT_IN_TASKS, limit)
    earlier = files.earlier_runs(TortureRun)
    run = run_agents(server.target(), chosen, settings, files.own_label)
    files.conclude([run, *earlier], report)
    if fail_on_malformed:
        _check_calls(run)


def _check_calls(run: TortureRun) -> None:
    """The gate of `--fail-on-malformed`."""
    if faults := run.server_faults:
        raise CheckFailed(f"malformed calls and failed requests: {len(faults)}")
    if not run.summary.malformed.count:
        way_out = (
            "--on-override force" if run.summary.fates[Fate.REFUSED] else "--tool-choice required"
        )
        raise BenchError(f"no call was made, so none was checked; use {way_out}")
