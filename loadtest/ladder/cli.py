"""`callseal bench ladder`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import PositiveInt, TypeAdapter
from typer import Option

from loadtest import options
from loadtest.errors import BenchError


def ladder(
    url: options.OptionalUrl = None,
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
    concurrency: options.Concurrency = 1,
    temperature: options.Temperature = 0,
    seed: options.Seed = None,
    strict: options.Strict = False,
    extra_body: options.ExtraBody = "{}",
    model: options.Model = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    saved: options.Saved = None,
    label: options.Label = None,
    against: options.Against = None,
    json: options.JsonFile = None,
    html: options.HtmlFile = None,
    api: Annotated[
        Literal["chat", "responses", "messages"], Option(help="The API to send the cases to.")
    ] = "chat",
) -> None:
    """Measure what a client gets as max_tokens shrinks: a correct call, or how much less."""
    with options.plain_errors():
        from loadtest.accuracy.settings import Settings
        from loadtest.command import Files
        from loadtest.endpoint import Target
        from loadtest.ladder.command import bench_ladder, report_saved

        files = Files(json, html, against or (), label)
        if saved and not url:
            report_saved(saved, files, picture)
            return
        if saved or not url:
            raise BenchError("give either --url, to measure, or --from, to report a saved run")
        bench_ladder(
            Target(url=url, model=model, timeout=timeout, api_key=api_key),
            cases or (),
            limit,
            Settings(
                tool_choice=tool_choice,
                max_tokens=max_tokens,
                stream=stream,
                temperature=temperature,
                seed=seed,
                strict=strict,
                extra_body=options.parse_extra_body(extra_body),
                concurrency=concurrency,
            ),
            options.parse_list("--budgets", budgets, TypeAdapter(PositiveInt)),
            files,
            picture,
            api,
            on_truncation,
        )
