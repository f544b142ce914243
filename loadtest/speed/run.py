"""Measures a running server, or starts several in turn and measures each."""

import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.progress import Progress

from loadtest.client.endpoint import Endpoint, Target
from loadtest.errors import BenchError, printable
from loadtest.grading.cases import Case
from loadtest.harness.files import Files, tell_apart
from loadtest.harness.loops import measuring
from loadtest.speed.driver import Driver
from loadtest.speed.figures import figures_of, ratios
from loadtest.speed.records import SpeedRun
from loadtest.speed.report import report
from loadtest.speed.scenarios import Scenarios
from loadtest.speed.servers import Server, running
from loadtest.speed.settings import Settings


@dataclass(frozen=True)
class Launch:
    model: str
    servers: Sequence[Server]
    """The first is compared with the rest."""
    logs: Path | None
    start_timeout: float
    request_timeout: float


def bench_running(target: Target, cases: Sequence[Case], settings: Settings, files: Files) -> None:
    earlier = _earlier_runs(files)
    with Endpoint(target) as endpoint:
        run = SpeedRun.on(endpoint, files.own_label, settings=settings)
        with measuring(run) as progress:
            _measure(run, endpoint, cases, progress, partial(_keep, run, files))
    _finish(run, earlier, files)


def bench_launched(launch: Launch, cases: Sequence[Case], settings: Settings, files: Files) -> None:
    earlier = _earlier_runs(files)
    logs = _log_folder(launch.logs)
    runs = [
        SpeedRun(
            label=server.label,
            url="",
            model=launch.model,
            settings=settings,
            command=list(server.command),
            not_run="the benchmark was stopped before its turn",
        )
        for server in launch.servers
    ]
    subject = runs[0]
    subject.peers = runs[1:]
    keep = partial(_keep, subject, files)
    with measuring(subject) as progress:
        for number, (server, run) in enumerate(zip(launch.servers, runs, strict=True), 1):
            log = logs / f"{number}-{_file_name(server.label)}.log"
            note = f"Starting {server.label}; its log is {shlex.quote(str(log))}"
            progress.console.print(printable(note), markup=False, highlight=False, soft_wrap=True)
            try:
                with running(server, log, launch.start_timeout) as url:
                    target = Target(url=url, timeout=launch.request_timeout)
                    with Endpoint(target) as endpoint:
                        run.url, run.not_run = endpoint.url, None
                        _measure(run, endpoint, cases, progress, keep)
            except BenchError as error:
                run.not_run = f"{error} (see {log})"
    _finish(subject, earlier, files)


def _measure(
    run: SpeedRun,
    endpoint: Endpoint,
    cases: Sequence[Case],
    progress: Progress,
    keep: Callable[[], None],
) -> None:
    """A scenario that fails leaves the others to run. Raises if none got an answer."""
    run.is_callseal = endpoint.is_callseal
    driver = Driver(endpoint, progress, run.label)
    run.cache_salted = driver.salted
    for measurement, fill in Scenarios(driver, cases, run.settings).steps():
        if measurement.fault:
            continue
        if measurement not in run.measurements:
            run.measurements.append(measurement)
        try:
            fill(measurement)
        except BenchError as error:
            measurement.fault = str(error)
        finally:
            measurement.figures = figures_of(measurement)
            keep()
    if not any(measurement.answered for measurement in run.measurements):
        reasons = [m.fault for m in run.measurements] + [m.skipped for m in run.measurements]
        raise BenchError(next(filter(None, reasons)))


def _keep(run: SpeedRun, files: Files) -> None:
    if files.json and run.has_answers:
        run.write(files.json)


def _finish(run: SpeedRun, earlier: Sequence[SpeedRun], files: Files) -> None:
    others = [*run.peers, *earlier]
    tell_apart([run, *others])
    run.ratios = list(ratios(run, others))
    files.conclude([run], lambda _: report(run, others))
    if run.not_run:
        raise BenchError(f"{run.label} was not run: {run.not_run}")
    for measurement in run.measurements:
        if measurement.fault:
            raise BenchError(f"{measurement.name}: {measurement.fault}")


def _earlier_runs(files: Files) -> list[SpeedRun]:
    return [each for run in files.earlier_runs(SpeedRun) for each in (run, *run.peers)]


def _log_folder(wanted: Path | None) -> Path:
    if wanted is None:
        return Path(tempfile.mkdtemp(prefix="callseal-speed-"))
    try:
        wanted.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BenchError(f"cannot make the folder {wanted}: {error.strerror}") from None
    return wanted


def _file_name(label: str) -> str:
    return "".join(character if character.isalnum() else "-" for character in label)[:60]
