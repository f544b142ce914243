"""Sends requests, several at once, and keeps what has come back however the run ends."""

import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import Protocol, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from loadtest.errors import BenchError
from loadtest.harness.results import CasesRun, Run

_FAILURES_IN_A_ROW = 5


class _Fallible(Protocol):
    @property
    def error(self) -> str | None: ...


Job = TypeVar("Job")
Result = TypeVar("Result")
Record = TypeVar("Record", bound=_Fallible)


def closed_loop(
    progress: Progress, title: str, work: Callable[[Job], Result], jobs: Sequence[Job], clients: int
) -> Iterator[Result]:
    """Each client takes the next job when it has done its last. Yields results as they come."""
    if not jobs:
        return
    task = progress.add_task(title, total=len(jobs))
    # Unlike an executor, this pool does not wait for requests in flight after an interrupt.
    with ThreadPool(min(clients, len(jobs))) as pool:
        for result in pool.imap_unordered(work, jobs):
            progress.advance(task)
            yield result


def sweep(
    run: Run,
    measure: Callable[[Job], Record],
    jobs: Sequence[Job],
    clients: int,
    in_a_row: int = _FAILURES_IN_A_ROW,
) -> list[Record]:
    """Each job's record, in the jobs' order. It stops the run if they keep failing."""
    done: dict[int, Record] = {}
    errors: list[str | None] = []

    # Workers keep their own records, so that an interrupt loses none that has arrived.
    def take(place: int) -> None:
        stop_if_failing(errors, len(jobs), in_a_row)  # The pool goes on before it is told.
        done[place] = measure(jobs[place])
        errors.append(done[place].error)
        stop_if_failing(errors, len(jobs), in_a_row)

    with measuring(run) as progress:
        list(closed_loop(progress, run.label, take, range(len(jobs)), clients))
    return [done[place] for place in sorted(done)]


def sweep_cases(
    run: CasesRun, measure: Callable[[str, Job], Record], files: Mapping[str, Sequence[Job]]
) -> list[Record]:
    jobs = [(name, case) for name, cases in files.items() for case in cases]
    run.planned = len(jobs)
    return sweep(run, lambda job: measure(*job), jobs, run.settings.concurrency)


def stop_if_failing(
    errors: Sequence[str | None], planned: int | None = None, in_a_row: int = _FAILURES_IN_A_ROW
) -> None:
    """Ends a run whose latest requests all failed. `errors` has None for each that did not."""
    if sum(map(bool, errors[-in_a_row:])) == min(in_a_row, planned or in_a_row):
        raise BenchError(f"requests keep failing: {errors[-1]}")


@contextmanager
def measuring(run: Run) -> Iterator[Progress]:
    """Shows progress. Whatever stops the run is noted in it, so that its results are kept."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Seldom redrawn: the server may share this CPU.
        with Progress(
            *columns, TimeElapsedColumn(), console=Console(stderr=True), refresh_per_second=1
        ) as progress:
            yield progress
    except KeyboardInterrupt:
        run.stopped_early = "interrupted"
    except BenchError as error:
        run.stopped_early = str(error)
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
