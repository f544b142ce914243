"""Runs the benchmark of awkward requests from its options to its report."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from loadtest.awkward.kinds import KINDS, Awkward
from loadtest.awkward.run import AwkwardRun, Trial, at_random, each_once, measure
from loadtest.command import Files, measuring
from loadtest.endpoint import Endpoint, Target
from loadtest.errors import BenchError
from loadtest.report import Report, Table


def bench_awkward(
    target: Target,
    kinds: Sequence[str],
    bodies: Sequence[Path],
    at_once: int,
    seconds: float | None,
    seed: int,
    files: Files,
) -> None:
    files.check(*bodies)
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise BenchError(f"there is no kind {unknown[0]!r}; there are {', '.join(KINDS)}")
    if seconds and bodies:
        raise BenchError("--seconds draws its own requests; leave out --body")
    kinds, given = kinds or ([] if bodies else list(KINDS)), list(map(_read, bodies))
    with Endpoint(target) as endpoint:
        run = AwkwardRun(label=files.own_label, url=endpoint.url, model=endpoint.model, seed=seed)
        volleys = (
            at_random(kinds, seconds, at_once, seed)
            if seconds
            else each_once(kinds, given, at_once, seed)
        )
        with measuring(run) as progress:
            asyncio.run(measure(endpoint, progress.track(volleys, description="trials"), run))
    files.publish(run, _report(run, by_kind=bool(seconds)))
    run.check_finished()
    if faulty := [trial for trial in run.trials if trial.faults or trial.failed_health_checks]:
        raise BenchError(f"trials with faults: {len(faulty)}")


def _read(path: Path) -> Awkward:
    try:
        body = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise BenchError(f"cannot read a chat request from {path}: {error}") from None
    body.pop("on_truncation", None)
    return Awkward(path.stem, "/v1/chat/completions", body | {"stream": False})


def _report(run: AwkwardRun, by_kind: bool) -> Report:
    groups: dict[tuple[str, str, str], list[Trial]] = {}
    for trial in run.trials:
        way = ("both", "any") if by_kind else (trial.policy, str(len(trial.answers)))
        groups.setdefault((trial.name, *way), []).append(trial)
    table = Table(
        "The worst of each",
        ["request", "policy", "at once", "answers", "slowest", "pause", "plain", "unhealthy"],
        [[*group, *_figures(trials)] for group, trials in groups.items()],
        "Pause is the longest wait for a chunk of another stream, and plain the time of a new "
        "request for one token. The first row has no awkward request.",
        text_columns=4,
    )
    faults = dict.fromkeys(f"{t.name}: {fault}" for t in run.trials for fault in t.faults)
    return Report("Awkward requests, and the clients beside them", [run], [table], list, [*faults])


def _figures(trials: Sequence[Trial]) -> list[str]:
    answers = Counter(answer for trial in trials for answer in trial.answers)
    times = ((t.slowest_seconds, t.pause_seconds, t.plain_seconds) for t in trials)
    return [
        ", ".join(f"{count}× {answer}" for answer, count in sorted(answers.items())),
        *(f"{max(column):.2f} s" for column in zip(*times, strict=True)),
        str(sum(trial.failed_health_checks for trial in trials)),
    ]
