"""`callseal bench verify`."""

from typing import Annotated

from typer import Option

from loadtest import options
from loadtest.option_groups import LabelledResults, Server, benchmark


@benchmark
def verify(
    server: Server,
    results: LabelledResults,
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
    """Check a new deployment: does the guarantee hold, and do jumping and guessing pay?"""
    from loadtest.cases import all_cases, read_case_files, with_calls
    from loadtest.verify.command import bench_verify
    from loadtest.verify.records import Settings

    files = results.files()
    files.check(*cases or ())
    bench_verify(
        server.target(),
        all_cases(with_calls(read_case_files(cases or (), limit))),
        Settings(
            max_seconds=max_seconds,
            max_tokens=max_tokens,
            concurrency=concurrency,
            rounds=rounds,
        ),
        files,
    )
