"""`callseal bench awkward`."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from loadtest.awkward.kinds import KINDS, Awkward
from loadtest.awkward.run import AwkwardRun, Trial, at_random, each_once, measure
from loadtest.errors import BenchError
from loadtest.harness.command import Server, benchmark
from loadtest.harness.files import Files
from loadtest.harness.loops import measuring
from loadtest.harness.report import Report, Table


@benchmark(without=("against",))
def awkward(
    server: Server,
    files: Files,
    kind: Annotated[list[str] | None, Option(help="A built-in kind. Default: all.")] = None,
    body: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A chat request of your own, as JSON.")
    ] = None,
    at_once: Annotated[int, Option(min=1, help="The most that are sent together.")] = 8,
    seconds: Annotated[
        float | None, Option(min=0.1, help="Draw kinds and sizes at random for this long.")
    ] = None,
    seed: Annotated[int, Option()] = 0,
) -> None:
    """Send requests that are expensive to serve, and measure what they do to other clients."""
    files.check(*body or ())
    if unknown := [name for name in kind or () if name not in KINDS]:
        raise BenchError(f"there is no kind {unknown[0]!r}; there are {', '.join(KINDS)}")
    if seconds and body:
        raise BenchError("--seconds draws its own requests; leave out --body")
    kinds, given = kind or ([] if body else list(KINDS)), list(map(_read, body or ()))
    with server.connect() as endpoint:
        run = AwkwardRun.on(endpoint, files.own_label, seed=seed)
        volleys = (
            at_random(kinds, seconds, at_once, seed)
            if seconds
            else each_once(kinds, given, at_once, seed)
        )
        with measuring(run) as progress:
            asyncio.run(measure(endpoint, progress.track(volleys, description="trials"), run))
    files.conclude([run], lambda _: _report(run, by_kind=bool(seconds)))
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
