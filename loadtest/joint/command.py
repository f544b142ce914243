"""Runs the joint benchmark from its options to its report."""

from collections.abc import Sequence
from pathlib import Path

from loadtest.accuracy.settings import Settings
from loadtest.command import Files
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.joint.cases import read_joint_files
from loadtest.joint.plan import Arm, Plan
from loadtest.joint.report import report
from loadtest.joint.run import JointRun, measure


def bench_joint(
    target: Target,
    case_files: Sequence[Path],
    limit: int | None,
    format_file: Path | None,
    settings: Settings,
    plan: Plan,
    files: Files,
) -> None:
    _check(settings, plan)
    cases = read_joint_files(case_files, limit, format_file)
    files.check(*case_files, format_file)
    earlier = files.earlier_runs(JointRun)
    run = measure(target, cases, settings, plan, files.own_label)
    if any(not trial.error for trial in run.trials):
        files.publish(run, report([run, *earlier]))
    run.check_finished()


def report_saved(saved: Path, files: Files) -> None:
    runs = files.saved_runs(JointRun, saved)
    files.publish(runs[0], report(runs))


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
