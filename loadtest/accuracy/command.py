"""Runs the accuracy benchmark from its options to its report."""

import re
from collections.abc import Sequence
from pathlib import Path

from loadtest.accuracy.report import report
from loadtest.accuracy.run import AccuracyRun, measure
from loadtest.accuracy.settings import Settings
from loadtest.cases import CaseFiles, read_case_files
from loadtest.command import Files, check_outputs, tell_apart
from loadtest.endpoint import Target
from loadtest.errors import BenchError


def bench_accuracy(
    targets: Sequence[Target],
    case_files: Sequence[Path],
    limit: int | None,
    settings: Settings,
    files: Files,
    save: Path | None,
) -> None:
    """Measures each target's model in turn. With several, each gets files of its own."""
    cases = read_case_files(case_files, limit)
    models = [target.model if len(targets) > 1 else None for target in targets]
    outputs = [_named_for(model, path) for model in models for path in (files.json, save)]
    check_outputs([*outputs, files.html], [*case_files, *files.against])
    earlier = [AccuracyRun.read(path) for path in files.against]

    runs: list[AccuracyRun] = []
    problems: list[str] = []
    label = files.label or (save.stem if save and not files.json else files.own_label)
    for target, model in zip(targets, models, strict=True):
        run = measure(target, cases, settings, model or label)
        if run.has_answers:
            runs.append(run)
            if path := _named_for(model, files.json):
                run.write(path)
        if save and run.has_answers:
            problems += _save_baseline(run, cases, _named_for(model, save) or save)
        elif run.stopped_early:
            problems.append(f"{run.label} stopped early: {run.stopped_early}")
        if run.stopped_early == "interrupted":
            break
    if runs:
        tell_apart([*runs, *earlier])
        files.show(report(runs, earlier))
    if problems:
        raise BenchError("; ".join(problems))


def report_saved(saved: Path, files: Files) -> None:
    run, *earlier = files.saved_runs(AccuracyRun, saved)
    files.publish(run, report([run], earlier))


def _save_baseline(run: AccuracyRun, cases: CaseFiles, path: Path) -> list[str]:
    """Only a complete run may replace a baseline. Another is kept beside it, and is a problem."""
    if not run.shortfall:
        run.model_copy(update={"cases": cases}).write(path)
        return []
    aside = path.with_stem(f"{path.stem}.incomplete")
    run.write(aside)
    return [f"{run.label} went to {aside} and is no baseline, as it {run.shortfall}"]


def _named_for(model: str | None, path: Path | None) -> Path | None:
    if model is None or path is None:
        return path
    return path.parent / ".".join([path.stem, re.sub(r"[^\w.-]+", "-", model) + path.suffix])
