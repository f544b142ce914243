"""How every benchmark begins and ends at a terminal."""

import itertools
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from loadtest.errors import BenchError
from loadtest.report import Report
from loadtest.results import Run, check_writable

SomeRun = TypeVar("SomeRun", bound=Run)

_FAILURES_IN_A_ROW = 5
_WIDTH_WHEN_PIPED = 160


@dataclass(frozen=True)
class Files:
    """The files that a benchmark writes, and the earlier runs that it stands beside."""

    json: Path | None = None
    html: Path | None = None
    against: Sequence[Path] = ()
    label: str | None = None

    def check(self, *inputs: Path | None) -> None:
        check_outputs([self.json, self.html], inputs)

    def saved_runs(self, kind: type[SomeRun], saved: Path) -> list[SomeRun]:
        """A run to report again, and then those that it stands beside."""
        self.check(saved, *self.against)
        runs = [kind.read(path) for path in (saved, *self.against)]
        runs[0].label = self.label or runs[0].label
        tell_apart(runs)
        return runs

    def earlier_runs(self, kind: type[SomeRun]) -> list[SomeRun]:
        """Also checks the outputs, so that no fault in a path waits for the end of a long run."""
        check_outputs([self.json, self.html], self.against, "an earlier run")
        runs = [kind.read(path) for path in self.against]
        taken = {self.own_label}
        for run in runs:
            while run.label in taken:
                run.label += " (earlier)"
            taken.add(run.label)
        return runs

    @property
    def own_label(self) -> str:
        return self.label or (self.json.stem if self.json else "this run")

    def publish(self, run: Run, report: Report) -> None:
        if self.json:
            run.write(self.json)
        self.show(report)

    def show(self, report: Report) -> None:
        terminal = Console()
        report.print(terminal if terminal.is_terminal else Console(width=_WIDTH_WHEN_PIPED))
        if self.html:
            report.write_html(self.html)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], role: str = "an input"
) -> None:
    """Each output can be written, and would replace neither an input nor another output."""
    read = {path.resolve() for path in inputs if path}
    written: set[Path] = set()
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in read:
            raise BenchError(f"{path} is {role}; write the results to another file")
        if path.resolve() in written:
            raise BenchError(f"two outputs are named {path}; give each its own file")
        written.add(path.resolve())


def tell_apart(runs: Iterable[Run]) -> None:
    """Numbers the labels that repeat, since tables and plots know a run by its label."""
    taken: set[str] = set()
    for run in runs:
        numbered = (f"{run.label} ({number})" for number in itertools.count(2))
        run.label = next(x for x in itertools.chain([run.label], numbered) if x not in taken)
        taken.add(run.label)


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
