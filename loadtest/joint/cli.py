"""`callseal bench joint`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import PositiveInt, TypeAdapter
from typer import Option

from loadtest import options
from loadtest.option_groups import ComparedResults, Sending, ServerOrSaved, benchmark

_USUAL_BUDGETS = 1, 4


@benchmark
def joint(
    server: ServerOrSaved,
    sending: Sending,
    results: ComparedResults,
    arms: Annotated[
        str, Option(metavar="ARM,...", help="The ways to ask each case.")
    ] = "tools,both,format,two-pass",
    budgets: Annotated[
        str | None,
        Option(metavar="N,...", help="Tight budgets for the arm both, or none. Default: 1,4."),
    ] = None,
    format_file: Annotated[
        Path | None,
        Option("--format", metavar="FILE", help="A JSON Schema, for cases that have no format."),
    ] = None,
    second_pass: Annotated[
        Literal["afresh", "rewrite"],
        Option(help="Pass 2 asks again without tools, or has the first reply rewritten."),
    ] = "afresh",
    warm: Annotated[bool, Option(help="Cache each prompt before its timed request.")] = True,
    cases: options.Cases = None,
    limit: options.Limit = None,
    max_tokens: options.MaxTokens = 512,
) -> None:
    """Measure tools together with a response format, beside each alone and beside two passes."""
    from loadtest.joint.command import bench_joint, report_saved
    from loadtest.joint.plan import Arm, Plan

    files = results.files()
    server.check()
    if server.saved:
        report_saved(server.saved, files)
        return
    chosen = options.parse_list("--arms", arms, TypeAdapter(Arm))
    usual = [n for n in _USUAL_BUDGETS if n < max_tokens and Arm.BOTH in chosen]
    tight = usual if budgets is None else _parse_budgets(budgets)
    settings = sending.settings(
        max_tokens=max_tokens,
        stream=False,  # In a stream, a server may hold back a cut call, and show nothing.
    )
    plan = Plan(arms=chosen, budgets=tight, second_pass=second_pass, warm=warm)
    target = server.target()
    bench_joint(target, cases or (), limit, format_file, settings, plan, files)


def _parse_budgets(text: str) -> list[int]:
    if text == "none":
        return []
    return sorted(options.parse_list("--budgets", text, TypeAdapter(PositiveInt)))
