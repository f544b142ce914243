"""Runs the calls benchmark from its options to its report."""

from pathlib import Path

from loadtest.calls.report import report
from loadtest.calls.run import CallsRun, Settings, measure
from loadtest.cases import BUILT_IN_CASES, read_cases
from loadtest.command import Files, progress_bar
from loadtest.endpoint import Endpoint, Target
from loadtest.errors import BenchError

_FAILURES_IN_A_ROW = 5


def bench_calls(
    target: Target, cases_file: Path | None, limit: int | None, settings: Settings, files: Files
) -> None:
    cases = read_cases(cases_file or BUILT_IN_CASES, limit)
    earlier = files.earlier_runs(CallsRun)
    with Endpoint(target) as endpoint, progress_bar() as progress:
        run = CallsRun(
            label=files.own_label,
            url=endpoint.url,
            model=endpoint.model,
            settings=settings,
            outcomes=[],
        )
        task = progress.add_task("cases", total=len(cases))
        try:
            for case in cases:
                run.outcomes.append(measure(endpoint, case, settings))
                progress.advance(task)
                latest = run.outcomes[-_FAILURES_IN_A_ROW:]
                failures = sum(outcome.seconds_per_call is None for outcome in latest)
                if failures == min(_FAILURES_IN_A_ROW, len(cases)):
                    run.stopped_early = f"requests keep failing: {latest[-1].fault}"
                    break
        except KeyboardInterrupt:
            run.stopped_early = "interrupted"
    if any(outcome.seconds_per_call for outcome in run.outcomes):
        files.publish(run, report(run, earlier))
    if run.stopped_early:
        raise BenchError(f"stopped early: {run.stopped_early}")
