"""Runs the checks from their options to their report."""

from collections.abc import Sequence

from loadtest.cases import Case
from loadtest.command import Files
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.verify.records import Settings, Verdict
from loadtest.verify.report import report
from loadtest.verify.run import verify


def bench_verify(target: Target, cases: Sequence[Case], settings: Settings, files: Files) -> bool:
    """Whether every check that applies passed. Raises if none failed but some were not run."""
    run = verify(target, cases, settings, files.own_label)
    if run.checks_with(Verdict.PASS) or run.checks_with(Verdict.FAIL):
        files.publish(run, report(run))
    if run.checks_with(Verdict.FAIL):
        return False
    if run.stopped_early:
        raise BenchError(f"stopped early: {run.stopped_early}")
    if missed := run.checks_with(Verdict.NOT_RUN):
        raise BenchError(f"checks without a verdict: {len(missed)}; raise --max-seconds")
    return True
