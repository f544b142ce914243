"""Runs the ladder from its options to its report."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from loadtest.accuracy.settings import Settings
from loadtest.apis.names import ApiName
from loadtest.cases import read_case_files
from loadtest.command import Files, check_outputs, tell_apart
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.ladder.report import report
from loadtest.ladder.run import BOTH_POLICIES, LadderRun, Policy, measure
from loadtest.options import parse_list


def bench_ladder(
    target: Target,
    case_files: Sequence[Path],
    limit: int | None,
    settings: Settings,
    budgets: Sequence[int],
    files: Files,
    picture: Path | None,
    api: ApiName = "chat",
    policies: str | None = None,
) -> None:
    if settings.extra_body.get("on_truncation"):
        if policies:
            raise BenchError("--extra-body sets on_truncation too; leave it to --on-truncation")
        policies = str(settings.extra_body["on_truncation"])
    wanted: Sequence[Policy] = BOTH_POLICIES
    if policies is not None:
        wanted = parse_list("--on-truncation", policies, TypeAdapter(Policy))
    if max(budgets) >= settings.max_tokens:
        raise BenchError(
            f"--budgets {max(budgets)} is not below the ample budget, {settings.max_tokens}; "
            "raise --max-tokens"
        )
    cases = read_case_files(case_files, limit)
    _check_outputs(files, picture, case_files)
    earlier = [LadderRun.read(path) for path in files.against]
    run = measure(target, cases, settings, budgets, files.own_label, api, wanted)
    if any(not climb.ample.error for climb in run.climbs):
        _publish([run, *earlier], files, picture)
    run.check_finished()


def report_saved(saved: Path, files: Files, picture: Path | None) -> None:
    _check_outputs(files, picture, [saved])
    _publish(files.saved_runs(LadderRun, saved), files, picture)


def _check_outputs(files: Files, picture: Path | None, inputs: Sequence[Path]) -> None:
    if picture and picture.suffix.lower() != ".svg":
        raise BenchError(f"--picture {picture}: the picture is an SVG, so end its name in .svg")
    check_outputs([files.json, files.html, picture], [*inputs, *files.against])


def _publish(runs: Sequence[LadderRun], files: Files, picture: Path | None) -> None:
    tell_apart(runs)
    ladders = [ladder for run in runs for ladder in run.by_policy()]
    files.publish(runs[0], report(ladders))
    if picture:
        from loadtest.ladder.plots import write_picture

        write_picture(ladders, picture)
