"""Runs the calls benchmark from its options to its report."""

from pathlib import Path

from loadtest.calls.report import report
from loadtest.calls.run import CallsRun, Settings, measure
from loadtest.cases import BUILT_IN_CASES, read_cases
from loadtest.command import Files, measuring, stop_if_failing
from loadtest.endpoint import Endpoint, Target


def bench_calls(
    target: Target, cases_file: Path | None, limit: int | None, settings: Settings, files: Files
) -> None:
    files.check(cases_file)
    cases = read_cases(cases_file or BUILT_IN_CASES, limit)
    if not cases_file and settings.tool_choice == "required":
        cases = [case for case in cases if case.expected]
    earlier = files.earlier_runs(CallsRun)
    with Endpoint(target) as endpoint:
        run = CallsRun(
            label=files.own_label,
            url=endpoint.url,
            model=endpoint.model,
            settings=settings,
            outcomes=[],
        )
        with measuring(run) as progress:
            task = progress.add_task("cases", total=len(cases))
            for case in cases:
                run.outcomes.append(measure(endpoint, case, settings))
                progress.advance(task)
                stop_if_failing([o.fault if o.failed else None for o in run.outcomes], len(cases))
    if not all(outcome.failed for outcome in run.outcomes):
        files.publish(run, report(run, earlier))
    run.check_finished()
