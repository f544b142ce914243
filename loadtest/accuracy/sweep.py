"""Sends labelled cases, several at once, and keeps what comes back."""

from collections.abc import Callable, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from typing import Protocol, TypeVar

from loadtest.accuracy.settings import Settings
from loadtest.cases import SomeCase
from loadtest.command import measuring, stop_if_failing
from loadtest.results import Run

Record = TypeVar("Record")


class _Fallible(Protocol):
    @property
    def error(self) -> str | None: ...


class CasesRun(Run):
    """A run of labelled cases."""

    settings: Settings
    planned: int
    """How many cases were to be sent."""
    skipped: int
    """How many were left out, because no call is right in them."""


def sweep(
    run: CasesRun,
    files: Mapping[str, Sequence[SomeCase]],
    measure: Callable[[str, SomeCase], Record],
    reference: Callable[[Record], _Fallible],
) -> list[Record]:
    """Each case's record, in the files' order. Stops if `reference` outcomes keep failing."""
    work = [(name, case) for name, cases in files.items() for case in cases]
    done: dict[int, Record] = {}
    errors: list[str | None] = []

    # Workers keep their own records, so that an interrupt loses none that has arrived.
    def take(place: int) -> None:
        stop_if_failing(errors, len(work))  # The pool starts on the next before it is told.
        done[place] = measure(*work[place])
        errors.append(reference(done[place]).error)
        stop_if_failing(errors, len(work))

    # Unlike an executor, this pool does not wait for requests in flight after an interrupt.
    with measuring(run) as progress, ThreadPool(run.settings.concurrency) as pool:
        task = progress.add_task(run.label, total=len(work))
        for _ in pool.imap_unordered(take, range(len(work))):
            progress.advance(task)
    return [done[place] for place in sorted(done)]
