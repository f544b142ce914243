"""`callseal bench verify`."""

from typing import Annotated

from typer import Option

from loadtest.errors import BenchError, CheckFailed
from loadtest.grading.cases import all_cases, read_case_files, with_calls
from loadtest.harness import options
from loadtest.harness.command import Server, benchmark
from loadtest.harness.files import Files
from loadtest.verify.records import Settings, Verdict
from loadtest.verify.report import report
from loadtest.verify.run import measure


@benchmark(without=("against",))
def verify(
    server: Server,
    files: Files,
    max_seconds: Annotated[
        int, Option(min=1, max=10**6, help="Stop and report after this long.")
    ] = 300,
    concurrency: Annotated[
        int, Option(min=1, max=1000, help="Time the switches at 1, and at this many calls at once.")
    ] = 8,
    rounds: Annotated[int, Option(min=3, help="The most rounds of timing.")] = 15,
    max_tokens: Annotated[int, Option(min=1, help="A budget that is ample for a call.")] = 128,
    cases: options.Cases = None,
    limit: options.Limit = None,
) -> None:
    """Check a new deployment: are calls always valid, and do draft tokens save time?"""
    files.check(*cases or ())
    chosen = all_cases(with_calls(read_case_files(cases, limit)))
    settings = Settings(
        max_seconds=max_seconds, max_tokens=max_tokens, concurrency=concurrency, rounds=rounds
    )
    run = measure(server.target(), chosen, settings, files.own_label)
    if run.checks_with(Verdict.PASS) or run.checks_with(Verdict.FAIL):
        files.publish([run], lambda _: report(run))
    if failed := run.checks_with(Verdict.FAIL):
        raise CheckFailed(f"checks that failed: {len(failed)}")
    run.check_finished()
    if missed := run.checks_with(Verdict.NOT_RUN):
        raise BenchError(f"checks without a verdict: {len(missed)}; raise --max-seconds")
