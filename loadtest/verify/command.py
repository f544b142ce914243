"""Runs the checks from their options to their report."""

from collections.abc import Sequence

from loadtest.cases import Case
from loadtest.command import Files
from loadtest.endpoint import Target
from loadtest.errors import BenchError, CheckFailed
from loadtest.verify.records import Settings, Verdict
from loadtest.verify.report import report
from loadtest.verify.run import verify


def bench_verify(target: Target, cases: Sequence[Case], settings: Settings, files: Files) -> None:
    """Raises unless every check that applies was run, and passed."""
    run = verify(target, cases, settings, files.own_label)
    if run.checks_with(Verdict.PASS) or run.checks_with(Verdict.FAIL):
        files.publish(run, report(run))
    if failed := run.checks_with(Verdict.FAIL):
        raise CheckFailed(f"checks that failed: {len(failed)}")
    run.check_finished()
    if missed := run.checks_with(Verdict.NOT_RUN):
        raise BenchError(f"checks without a verdict: {len(missed)}; raise --max-seconds")
