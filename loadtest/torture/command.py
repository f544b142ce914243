"""Runs the torture benchmark from its options to its report."""

from collections.abc import Sequence

from loadtest.command import Files
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.torture.records import Settings, TortureRun
from loadtest.torture.report import report
from loadtest.torture.run import got_no_reply, torture
from loadtest.torture.tasks import Task


def bench_torture(
    target: Target, tasks: Sequence[Task], settings: Settings, files: Files
) -> TortureRun:
    earlier = files.earlier_runs(TortureRun)
    run = torture(target, tasks, settings, files.own_label)
    if not all(map(got_no_reply, run.attempts)):
        files.publish(run, report(run, earlier))
    if run.stopped_early:
        raise BenchError(f"stopped early: {run.stopped_early}")
    return run
