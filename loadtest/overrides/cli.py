"""`callseal bench overrides`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest import options
from loadtest.errors import BenchError


def overrides(
    url: options.OptionalUrl = None,
    cases: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs, as JSON Lines. Default: a built-in set.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the first N pairs.")] = None,
    tool_choice: Annotated[Literal["auto", "required"], Option()] = "auto",
    max_tokens: options.MaxTokens = 128,
    extra_body: options.ExtraBody = "{}",
    concurrency: options.Concurrency = 1,
    model: options.Model = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    saved: options.Saved = None,
    label: options.Label = None,
    against: options.Against = None,
    json: options.JsonFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Ask for values that the schema forbids, and count those caught and those delivered bent."""
    with options.plain_errors():
        from loadtest.accuracy.settings import Settings
        from loadtest.command import Files
        from loadtest.endpoint import Target
        from loadtest.overrides.cases import BUILT_IN_PAIRS, read_pairs
        from loadtest.overrides.report import report
        from loadtest.overrides.run import OverridesRun, measure

        files = Files(json, html, against or (), label)
        if saved and not url:
            runs = files.saved_runs(OverridesRun, saved)
            files.publish(runs[0], report(runs))
            return
        if saved or not url:
            raise BenchError("give either --url, to measure, or --from, to report a saved run")
        files.check(cases)
        earlier = files.earlier_runs(OverridesRun)
        settings = Settings(
            tool_choice=tool_choice,
            max_tokens=max_tokens,
            stream=False,
            extra_body=options.parse_extra_body(extra_body),
            concurrency=concurrency,
        )
        target = Target(url=url, model=model, timeout=timeout, api_key=api_key)
        run = measure(target, read_pairs(cases or BUILT_IN_PAIRS, limit), settings, files.own_label)
        if not all(trial.error for trial in run.trials):
            files.publish(run, report([run, *earlier]))
        run.check_finished()
