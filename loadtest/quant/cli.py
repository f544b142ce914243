"""`callseal bench quant`."""

from typing import Annotated

from typer import Argument, Option

from loadtest import options
from loadtest.errors import BenchError


def quant(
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
    concurrency: options.Concurrency = 1,
    temperature: options.Temperature = 0,
    seed: options.Seed = None,
    extra_body: options.ExtraBody = "{}",
    strict: options.Strict = False,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    saved: options.Saved = None,
    json: options.JsonFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Measure one model down a quantisation ladder: validity, and agreement with the top rung."""
    with options.plain_errors():
        from loadtest.accuracy.settings import Settings
        from loadtest.command import Files
        from loadtest.quant.command import bench_quant, report_saved
        from loadtest.quant.plan import read_plan

        files = Files(json, html)
        if saved:
            if rungs or unconstrained or rounded:
                raise BenchError("--from reports a saved ladder as it is; give it no rungs")
            report_saved(saved, files)
            return
        plan = read_plan(rungs or (), unconstrained or (), model or (), rounded or ())
        settings = Settings(
            tool_choice=tool_choice,
            max_tokens=max_tokens,
            concurrency=concurrency,
            temperature=temperature,
            seed=seed,
            extra_body=options.parse_extra_body(extra_body),
            strict=strict,
        )
        bench_quant(plan, cases or (), limit, settings, api_key, timeout, files)
