"""Runs `callseal bench compare` from its options to its verdict."""

from pathlib import Path

from loadtest.accuracy.gate import Check, Comparison, Tolerances, check_complete
from loadtest.accuracy.report import caveats, changes, plots
from loadtest.accuracy.run import AccuracyRun, measure
from loadtest.cases import all_cases
from loadtest.command import Files, check_outputs, tell_apart
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.report import Report, Table


def bench_compare(
    baseline_file: Path,
    candidate: Path | Target,
    tolerances: Tolerances,
    files: Files,
    keep_run: Path | None = None,
) -> Comparison:
    """Raises BenchError where there can be no verdict."""
    run_file = candidate if isinstance(candidate, Path) else None
    check_outputs([files.json, files.html, keep_run], [baseline_file, run_file])
    baseline = AccuracyRun.read(baseline_file)
    check_complete(baseline)
    if isinstance(candidate, Path):
        run = AccuracyRun.read(candidate)
    elif baseline.cases:
        held = {case.digest for case in all_cases(baseline.cases)}
        if changed := [outcome.id for outcome in baseline.outcomes if outcome.digest not in held]:
            raise BenchError(
                f"{baseline_file}: the case {changed[0]!r} was edited or had its keys reordered, "
                "which changes its prompt; record it again with `bench accuracy --save`"
            )
        target = candidate.model_copy(update={"model": candidate.model or baseline.model})
        run = measure(target, baseline.cases, baseline.settings, files.label or "this run")
    else:
        raise BenchError(
            f"{baseline_file} holds no cases to send; record it with `bench accuracy --save`"
        )
    if keep_run and run.has_answers:
        run.write(keep_run)
    run.label = files.label or run.label
    tell_apart([baseline, run])
    comparison = Comparison.of(run, baseline, tolerances)
    files.publish(comparison, _report(comparison, run, baseline))
    return comparison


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
