"""Runs the torture benchmark from its options to its report."""

from collections.abc import Sequence

from loadtest.command import Files
from loadtest.endpoint import Target
from loadtest.errors import BenchError, CheckFailed
from loadtest.torture.records import Fate, Settings, TortureRun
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
    run.check_finished()
    return run


def check_calls(run: TortureRun) -> None:
    """The gate of `--fail-on-malformed`."""
    if faults := run.server_faults:
        raise CheckFailed(f"malformed calls and failed requests: {len(faults)}")
    if not run.summary.malformed.count:
        way_out = (
            "--on-override force" if run.summary.fates[Fate.REFUSED] else "--tool-choice required"
        )
        raise BenchError(f"no call was made, so none was checked; use {way_out}")
