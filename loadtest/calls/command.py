"""`callseal bench calls`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest.calls.report import report
from loadtest.calls.run import Buffered, CallsRun, measure
from loadtest.grading.cases import BUILT_IN_CASES, read_cases
from loadtest.harness.command import Server, benchmark
from loadtest.harness.files import Files
from loadtest.harness.loops import sweep


@benchmark()
def calls(
    server: Server,
    files: Files,
    cases: Annotated[
        Path | None,
        Option(metavar="FILE", help="Cases as .jsonl or .jsonl.gz. Default: a built-in set."),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Send only the first N cases.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="Each reply's budget.")] = 256,
    tool_choice: Annotated[Literal["required", "auto"], Option()] = "required",
) -> None:
    """Measure how many tool calls are valid and right, and their time after the prefill."""
    files.check(cases)
    chosen = read_cases(cases or BUILT_IN_CASES, limit)
    if not cases and tool_choice == "required":
        chosen = [case for case in chosen if case.expected]
    settings = Buffered(tool_choice=tool_choice, max_tokens=max_tokens)
    earlier = files.earlier_runs(CallsRun)
    with server.connect() as endpoint:
        run = CallsRun.on(endpoint, files.own_label, settings=settings, outcomes=[])
        run.outcomes = sweep(run, partial(measure, endpoint, settings), chosen, clients=1)
    files.conclude([run, *earlier], report)
