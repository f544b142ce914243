"""Runs the ladder from its options to its report."""

from collections.abc import Sequence
from pathlib import Path

from loadtest.accuracy.settings import Settings
from loadtest.cases import read_case_files
from loadtest.command import Files, check_outputs, tell_apart
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.ladder.report import report
from loadtest.ladder.run import LadderRun, measure


def bench_ladder(
    target: Target,
    case_files: Sequence[Path],
    limit: int | None,
    settings: Settings,
    budgets: Sequence[int],
    files: Files,
    picture: Path | None,
) -> None:
    if max(budgets) >= settings.max_tokens:
        raise BenchError(
            f"--budgets {max(budgets)} is not below the ample budget, {settings.max_tokens}; "
            "raise --max-tokens"
        )
    cases = read_case_files(case_files, limit)
    earlier = _prepare(files, picture, case_files)
    run = measure(target, cases, settings, budgets, files.own_label)
    if any(not climb.ample.error for climb in run.climbs):
        _publish([run, *earlier], files, picture)
    if run.stopped_early:
        raise BenchError(f"stopped early: {run.stopped_early}")


def report_saved(saved: Path, files: Files, picture: Path | None) -> None:
    earlier = _prepare(files, picture, [saved])
    run = LadderRun.read(saved)
    run.label = files.label or run.label
    _publish([run, *earlier], files, picture)


def _prepare(files: Files, picture: Path | None, inputs: Sequence[Path]) -> list[LadderRun]:
    if picture and picture.suffix.lower() != ".svg":
        raise BenchError(f"--picture {picture}: the picture is an SVG, so end its name in .svg")
    check_outputs([files.json, files.html, picture], [*inputs, *files.against])
    return [LadderRun.read(path) for path in files.against]


def _publish(runs: Sequence[LadderRun], files: Files, picture: Path | None) -> None:
    tell_apart(runs)
    files.publish(runs[0], report(runs))
    if picture:
        from loadtest.ladder.plots import write_picture

        write_picture(runs, picture)
