"""`callseal bench compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from loadtest.accuracy.report import caveats, changes, plots
from loadtest.accuracy.run import AccuracyRun, measure
from loadtest.client.endpoint import Target
from loadtest.compare.gate import Check, Comparison, Tolerances, check_complete
from loadtest.errors import BenchError, CheckFailed
from loadtest.grading.cases import CaseFiles, all_cases
from loadtest.harness import options
from loadtest.harness.command import benchmark
from loadtest.harness.files import Files, tell_apart
from loadtest.harness.report import Report, Table

_TOLERANCES = "Tolerances"


@benchmark(without=("against",))
def compare(
    files: Files,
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
    if bool(run) == bool(url):
        raise BenchError("give either a later run's JSON file or --url")
    files.check(baseline, run, more_outputs=[keep_run])
    old = AccuracyRun.read(baseline)
    check_complete(old)
    if run:
        new = AccuracyRun.read(run)
    else:
        target = Target(url=url or "", model=model or old.model, timeout=timeout, api_key=api_key)
        new = measure(target, _cases_of(old, baseline), old.settings, files.label or "this run")
    if keep_run and new.has_answers:
        new.write(keep_run)
    new.label = files.label or new.label
    tell_apart([old, new])
    tolerances = Tolerances(
        validity_drop=max_validity_drop,
        accuracy_drop=max_accuracy_drop,
        slowdown=max_slowdown,
        tail_slowdown=max_tail_slowdown,
    )
    comparison = Comparison.of(new, old, tolerances)
    files.publish([comparison], lambda _: _report(comparison, new, old))
    if worse := [check.name for check in comparison.checks if not check.passed]:
        raise CheckFailed(f"worse than the baseline in: {', '.join(worse)}")


def _cases_of(baseline: AccuracyRun, path: Path) -> CaseFiles:
    if not baseline.cases:
        raise BenchError(f"{path} holds no cases to send; record it with `bench accuracy --save`")
    held = {case.digest for case in all_cases(baseline.cases)}
    if changed := [outcome.id for outcome in baseline.outcomes if outcome.digest not in held]:
        raise BenchError(
            f"{path}: the case {changed[0]!r} was edited or had its keys reordered, "
            "which changes its prompt; record it again with `bench accuracy --save`"
        )
    return baseline.cases


def _report(comparison: Comparison, run: AccuracyRun, baseline: AccuracyRun) -> Report:
    checks = Table(
        f"{run.label} against {baseline.label}: {comparison.verdict}",
        ["check", baseline.label, run.label, "limit", "verdict"],
        [_row(check) for check in comparison.checks],
        f"{len(run.outcomes)} cases, {run.settings}.",
    )
    runs = [run, baseline]
    tables = [checks, *changes(run, baseline)]
    return Report(
        "A run against its baseline", runs, tables, lambda: plots(runs), list(caveats(runs))
    )


def _row(check: Check) -> list[str]:
    form = "{:.1f}%" if check.unit == "%" else "{:.3f} s"
    figures = map(form.format, (check.baseline, check.measured, check.limit))
    return [check.name, *figures, "pass" if check.passed else "worse"]
