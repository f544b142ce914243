"""`callseal bench quant`."""

from typing import Annotated

from typer import Argument, Option

from loadtest import options
from loadtest.errors import BenchError
from loadtest.option_groups import Results, Sending, benchmark


@benchmark
def quant(
    sending: Sending,
    results: Results,
    rungs: Annotated[
        list[str] | None,
        Argument(help="Top first. Each is LABEL=URL, or a saved accuracy run: FILE or LABEL=FILE."),
    ] = None,
    unconstrained: Annotated[
        list[str] | None,
        Option(metavar="LABEL=URL|FILE", help="That rung without a grammar. Repeatable."),
    ] = None,
    rounded: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="That rung is rounded weights, not a kernel. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="LABEL=NAME", help="That rung's model. Default: its server's first."),
    ] = None,
    cases: options.Cases = None,
    limit: options.Limit = None,
    tool_choice: options.ToolChoice = "auto",
    max_tokens: options.MaxTokens = 512,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    saved: options.Saved = None,
) -> None:
    """Measure one model down a quantisation ladder: validity, and agreement with the top rung."""
    from loadtest.quant.command import bench_quant, report_saved
    from loadtest.quant.plan import read_plan

    files = results.files()
    if saved:
        if rungs or unconstrained or rounded:
            raise BenchError("--from reports a saved ladder as it is; give it no rungs")
        report_saved(saved, files)
        return
    plan = read_plan(rungs or (), unconstrained or (), model or (), rounded or ())
    settings = sending.settings(
        tool_choice=tool_choice,
        max_tokens=max_tokens,
    )
    bench_quant(plan, cases or (), limit, settings, api_key, timeout, files)
