"""`callseal bench accuracy`."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from loadtest.accuracy.report import report
from loadtest.accuracy.run import AccuracyRun, measure
from loadtest.client.endpoint import Target
from loadtest.errors import BenchError
from loadtest.grading.cases import CaseFiles, read_case_files
from loadtest.harness import options
from loadtest.harness.command import Sending, benchmark
from loadtest.harness.files import Files, tell_apart


@benchmark()
def accuracy(
    sending: Sending,
    files: Files,
    url: options.OptionalUrl = None,
    cases: options.Cases = None,
    limit: options.Limit = None,
    tool_choice: options.ToolChoice = "auto",
    max_tokens: options.MaxTokens = 512,
    model: options.Models = None,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Record a baseline for `compare`.")
    ] = None,
    saved: options.Saved = None,
) -> None:
    """Measure how often a model's tool calls are valid and right, and how its stream flows."""
    if saved and not (url or save):
        files.report_saved(AccuracyRun, saved, lambda runs: report(runs[:1], runs[1:]))
        return
    if saved or not url:
        raise BenchError("give --url to measure, or --from without --url and --save")
    settings = sending.settings(tool_choice=tool_choice, max_tokens=max_tokens)
    by_file = read_case_files(cases, limit)
    names: list[str | None] = [*dict.fromkeys(model or ())] or [None]
    several = len(names) > 1  # Each then gets files of its own.
    outputs = {n: [_named_for(n, p) if several else p for p in (files.json, save)] for n in names}
    replace(files, json=None).check(*cases or (), more_outputs=chain(*outputs.values()))
    earlier = replace(files, json=None).earlier_runs(AccuracyRun)

    runs: list[AccuracyRun] = []
    problems: list[str] = []
    label = files.label or (save.stem if save and not files.json else files.own_label)
    for name, (json, baseline) in outputs.items():
        target = Target(url=url, model=name, timeout=timeout, api_key=api_key)
        run = measure(target, by_file, settings, name if several and name else label)
        if run.has_answers:
            runs.append(run)
            if json:
                run.write(json)
        if baseline and run.has_answers:
            problems += _save_baseline(run, by_file, baseline)
        elif run.stopped_early:
            problems.append(f"{run.label} stopped early: {run.stopped_early}")
        if run.stopped_early == "interrupted":
            break
    if runs:
        tell_apart([*runs, *earlier])
        files.show(report(runs, earlier))
    if problems:
        raise BenchError("; ".join(problems))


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
