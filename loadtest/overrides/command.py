"""`callseal bench overrides`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest.harness import options
from loadtest.harness.command import Sending, ServerOrSaved, benchmark
from loadtest.harness.files import Files
from loadtest.harness.loops import sweep_cases
from loadtest.overrides.cases import BUILT_IN_PAIRS, halves_by_kind, read_pairs
from loadtest.overrides.report import report
from loadtest.overrides.run import OverridesRun, measure


@benchmark()
def overrides(
    server: ServerOrSaved,
    files: Files,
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
    if server.saved:
        files.report_saved(OverridesRun, server.saved, report)
        return
    files.check(cases)
    earlier = files.earlier_runs(OverridesRun)
    sending = Sending(extra_body=extra_body, concurrency=concurrency)
    settings = sending.settings(tool_choice=tool_choice, max_tokens=max_tokens, stream=False)
    halves = halves_by_kind(read_pairs(cases or BUILT_IN_PAIRS, limit))
    with server.connect() as endpoint:
        run = OverridesRun.on(endpoint, files.own_label, settings=settings, trials=[])
        run.trials = sweep_cases(run, partial(measure, endpoint, settings), halves)
    files.conclude([run, *earlier], report)
