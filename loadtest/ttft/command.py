"""Runs the TTFT benchmark from its options to its report."""

import socket
import sys
from collections import Counter
from pathlib import Path

from loadtest.command import Files, measuring
from loadtest.endpoint import Endpoint, Target
from loadtest.errors import BenchError
from loadtest.ttft.locust_runner import run_locust
from loadtest.ttft.plan import Plan
from loadtest.ttft.report import report
from loadtest.ttft.run import TtftRun
from loadtest.validity import check_tool, name_of


def bench_ttft(target: Target, plan: Plan, web_port: int | None, files: Files) -> None:
    _check_plan(plan)
    earlier = files.earlier_runs(TtftRun)
    with Endpoint(target) as endpoint:
        run = TtftRun(
            label=files.own_label,
            url=endpoint.url,
            model=endpoint.model,
            workload=plan.workload,
            samples=[],
        )
    if web_port:
        _check_port(web_port)
        print(f"Press Start at http://127.0.0.1:{web_port}, then Ctrl-C here.", file=sys.stderr)

    with measuring(run) as progress:
        task = progress.add_task("warming up", total=plan.timed_requests)
        for sample in run_locust(target, plan, web_port):
            run.samples.append(sample)
            progress.update(task, advance=1, description=sample.scenario.full_name)
    if web_port and len(run.samples) >= plan.timed_requests:
        run.stopped_early = None  # Ctrl-C is the only way to close the page.

    failures = [sample for sample in run.samples if sample.failed]
    if len(failures) < len(run.samples):
        files.publish(run, report(run, earlier))
    run.check_finished()
    if failures:
        first = failures[0]
        raise BenchError(f"{len(failures)} failed; first {first.scenario.full_name}: {first.fault}")


def report_saved(saved: Path, files: Files) -> None:
    run, *earlier = files.saved_runs(TtftRun, saved)
    files.publish(run, report(run, earlier))


def _check_plan(plan: Plan) -> None:
    if not plan.timed_requests:
        raise BenchError("these modes, mixes and request counts leave nothing to send")
    if plan.own_tools is None:
        return
    file = plan.workload.tools_file
    wanted = max(1, *(scenario.tools for scenario in plan.scenarios()))
    if wanted > len(plan.own_tools):
        raise BenchError(f"{file} has {len(plan.own_tools)} of {wanted} tools; lower --tools")
    for number, tool in enumerate(plan.own_tools, 1):
        try:
            check_tool(tool)
        except ValueError as error:
            raise BenchError(f"{file}, tool {number}: {error}") from None
    for name, count in Counter(map(name_of, plan.own_tools)).items():
        if count > 1:
            raise BenchError(f"{file} has {count} tools named {name!r}; names must differ")


def _check_port(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise BenchError(f"port {port} is taken; choose another with --web-port") from None
