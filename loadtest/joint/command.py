"""`callseal bench joint`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from loadtest.errors import BenchError
from loadtest.grading.cases import all_cases
from loadtest.harness import options
from loadtest.harness.command import Sending, ServerOrSaved, benchmark
from loadtest.harness.files import Files
from loadtest.harness.loops import sweep_cases
from loadtest.harness.settings import Settings
from loadtest.joint.cases import JointCase, read_joint_files
from loadtest.joint.plan import Arm, Plan
from loadtest.joint.report import report
from loadtest.joint.run import JointRun
from loadtest.joint.trial import Asker, Trial

_USUAL_BUDGETS = 1, 4


@benchmark()
def joint(
    server: ServerOrSaved,
    sending: Sending,
    files: Files,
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
    if server.saved:
        files.report_saved(JointRun, server.saved, report)
        return
    chosen = options.parse_list("--arms", arms, Arm)
    tight = [n for n in _USUAL_BUDGETS if n < max_tokens and Arm.BOTH in chosen]
    if budgets is not None:
        tight = [] if budgets == "none" else options.parse_budgets(budgets)
    # In a stream, a server may hold back a cut call, and show nothing.
    settings = sending.settings(max_tokens=max_tokens, stream=False)
    plan = Plan(arms=chosen, budgets=tight, second_pass=second_pass, warm=warm)
    _check(settings, plan)
    by_file = read_joint_files(cases or (), limit, format_file)
    files.check(*cases or (), format_file)
    earlier = files.earlier_runs(JointRun)
    turns = {case.digest: turn for turn, case in enumerate(all_cases(by_file))}
    with server.connect() as endpoint:

        def ask(file: str, case: JointCase) -> Trial:
            return Asker(endpoint, settings, plan, case).trial(file, turns[case.digest])

        run = JointRun.on(endpoint, files.own_label, settings=settings, plan=plan, trials=[])
        run.trials = sweep_cases(run, ask, by_file)
    files.conclude([run, *earlier], report)


def _check(settings: Settings, plan: Plan) -> None:
    if "response_format" in settings.extra_body:
        raise BenchError("--extra-body may not set 'response_format'; use --format")
    if plan.budgets and Arm.BOTH not in plan.arms:
        raise BenchError("--budgets are for the arm both; add it to --arms")
    if plan.budgets and max(plan.budgets) >= settings.max_tokens:
        raise BenchError(
            f"--budgets {max(plan.budgets)} is not below --max-tokens {settings.max_tokens}; "
            "raise that, or lower the budget"
        )
