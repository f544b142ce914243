"""`callseal bench ladder`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest.errors import BenchError
from loadtest.grading.cases import read_case_files
from loadtest.harness import options
from loadtest.harness.command import Sending, ServerOrSaved, benchmark
from loadtest.harness.files import Files
from loadtest.harness.report import Report
from loadtest.ladder.report import report
from loadtest.ladder.run import ApiName, LadderRun, Policy, measure


@benchmark()
def ladder(
    server: ServerOrSaved,
    sending: Sending,
    files: Files,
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
    api: Annotated[ApiName, Option(help="The API to send the cases to.")] = "chat",
) -> None:
    """Measure what a client gets as max_tokens shrinks: a correct call, or how much less."""
    if picture and picture.suffix.lower() != ".svg":
        raise BenchError(f"--picture {picture}: the picture is an SVG, so end its name in .svg")
    files.check(server.saved, *cases or (), more_outputs=[picture])
    with_picture = partial(_report, picture=picture)
    if server.saved:
        files.report_saved(LadderRun, server.saved, with_picture)
        return
    settings = sending.settings(tool_choice=tool_choice, max_tokens=max_tokens, stream=stream)
    if settings.extra_body.get("on_truncation"):
        if on_truncation:
            raise BenchError("--extra-body sets on_truncation too; leave it to --on-truncation")
        on_truncation = str(settings.extra_body["on_truncation"])
    named = "finish,close" if on_truncation is None else on_truncation
    policies = options.parse_list("--on-truncation", named, Policy)
    rungs = options.parse_budgets(budgets)
    if rungs[-1] >= max_tokens:
        raise BenchError(
            f"--budgets {rungs[-1]} is not below the ample budget, {max_tokens}; raise --max-tokens"
        )
    by_file = read_case_files(cases, limit)
    earlier = files.earlier_runs(LadderRun)
    run = measure(server.target(), by_file, settings, rungs, files.own_label, api, policies)
    files.conclude([run, *earlier], with_picture)


def _report(runs: Sequence[LadderRun], picture: Path | None) -> Report:
    ladders = [ladder for run in runs for ladder in run.by_policy()]
    if picture:
        from loadtest.ladder.plots import write_picture

        write_picture(ladders, picture)
    return report(ladders)
