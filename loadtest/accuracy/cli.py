"""`callseal bench accuracy` and `callseal bench compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from loadtest import options
from loadtest.errors import BenchError, CheckFailed
from loadtest.option_groups import ComparedResults, LabelledResults, Sending, benchmark

_TOLERANCES = "Tolerances"


@benchmark
def accuracy(
    sending: Sending,
    results: ComparedResults,
    url: options.OptionalUrl = None,
    cases: options.Cases = None,
    limit: options.Limit = None,
    tool_choice: options.ToolChoice = "auto",
    max_tokens: options.MaxTokens = 512,
    model: options.Models = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Record a baseline for `compare`.")
    ] = None,
    saved: options.Saved = None,
) -> None:
    """Measure how often a model's tool calls are valid and right, and how its stream flows."""
    from loadtest.accuracy.command import bench_accuracy, report_saved
    from loadtest.endpoint import Target

    files = results.files()
    if saved and not (url or save):
        report_saved(saved, files)
        return
    if saved or not url:
        raise BenchError("give --url to measure, or --from without --url and --save")
    settings = sending.settings(
        tool_choice=tool_choice,
        max_tokens=max_tokens,
    )
    names: list[str | None] = [*dict.fromkeys(model or ())] or [None]
    targets = [Target(url=url, model=name, timeout=timeout, api_key=api_key) for name in names]
    bench_accuracy(targets, cases or (), limit, settings, files, save)


@benchmark
def compare(
    results: LabelledResults,
    baseline: Annotated[Path, Argument(help="From `accuracy --save`.")],
    run: Annotated[
        Path | None, Argument(help="A later run's JSON. Or measure one now, with --url.")
    ] = None,
    url: options.OptionalUrl = None,
    max_validity_drop: Annotated[
        float, Option(min=0, max=100, help="In percentage points.", rich_help_panel=_TOLERANCES)
    ] = 0,
    max_accuracy_drop: Annotated[
        float, Option(min=0, max=100, help="In percentage points.", rich_help_panel=_TOLERANCES)
    ] = 2,
    max_slowdown: Annotated[
        float, Option(min=0, max=1e6, help="A ratio of median times.", rich_help_panel=_TOLERANCES)
    ] = 1.25,
    max_tail_slowdown: Annotated[
        float, Option(min=0, max=1e6, help="A ratio of p95 times.", rich_help_panel=_TOLERANCES)
    ] = 1.5,
    model: Annotated[str | None, Option(help="Default: the baseline's.")] = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    keep_run: Annotated[
        Path | None, Option(metavar="FILE", help="Write the later run, as `accuracy --json` does.")
    ] = None,
) -> None:
    """Gate a run on a baseline. Exits with 0 if it passes, 3 if worse, 1 if it cannot tell."""
    from loadtest.accuracy.compare import bench_compare
    from loadtest.accuracy.gate import Tolerances
    from loadtest.endpoint import Target

    if bool(run) == bool(url):
        raise BenchError("give either a later run's JSON file or --url")
    tolerances = Tolerances(
        validity_drop=max_validity_drop,
        accuracy_drop=max_accuracy_drop,
        slowdown=max_slowdown,
        tail_slowdown=max_tail_slowdown,
    )
    candidate = run or Target(url=url or "", model=model, timeout=timeout, api_key=api_key)
    files = results.files()
    comparison = bench_compare(baseline, candidate, tolerances, files, keep_run)
    if worse := [check.name for check in comparison.checks if not check.passed]:
        raise CheckFailed(f"worse than the baseline in: {', '.join(worse)}")
