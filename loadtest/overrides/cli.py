"""`callseal bench overrides`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest import options
from loadtest.option_groups import ComparedResults, ServerOrSaved, benchmark


@benchmark
def overrides(
    server: ServerOrSaved,
    results: ComparedResults,
    cases: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs, as JSON Lines. Default: a built-in set.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the first N pairs.")] = None,
    tool_choice: Annotated[Literal["auto", "required"], Option()] = "auto",
    max_tokens: options.MaxTokens = 128,
    extra_body: options.ExtraBody = "{}",
    concurrency: options.Concurrency = 1,
) -> None:
    """Ask for values that the schema forbids, and count those caught and those delivered bent."""
    from loadtest.accuracy.settings import Settings
    from loadtest.overrides.cases import BUILT_IN_PAIRS, read_pairs
    from loadtest.overrides.report import report
    from loadtest.overrides.run import OverridesRun, measure

    files = results.files()
    server.check()
    if server.saved:
        runs = files.saved_runs(OverridesRun, server.saved)
        files.publish(runs[0], report(runs))
        return
    files.check(cases)
    earlier = files.earlier_runs(OverridesRun)
    settings = Settings(
        tool_choice=tool_choice,
        max_tokens=max_tokens,
        stream=False,
        extra_body=options.parse_extra_body(extra_body),
        concurrency=concurrency,
    )
    target = server.target()
    run = measure(target, read_pairs(cases or BUILT_IN_PAIRS, limit), settings, files.own_label)
    if not all(trial.error for trial in run.trials):
        files.publish(run, report([run, *earlier]))
    run.check_finished()
