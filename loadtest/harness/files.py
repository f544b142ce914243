"""How every benchmark begins and ends: the files that it reads and writes, and its report."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from loadtest.errors import BenchError
from loadtest.harness import options
from loadtest.harness.report import Report
from loadtest.harness.results import Run

SomeRun = TypeVar("SomeRun", bound=Run)
Reporter = Callable[[Sequence[SomeRun]], Report]
"""From a run, followed by those that it stands beside."""

_WIDTH_WHEN_PIPED = 160


@dataclass(frozen=True, kw_only=True)
class Files:
    json: options.JsonFile = None
    html: options.HtmlFile = None
    label: options.Label = None
    against: options.Against = None

    @property
    def own_label(self) -> str:
        return self.label or (self.json.stem if self.json else "this run")

    def check(self, *inputs: Path | None, more_outputs: Iterable[Path | None] = ()) -> None:
        """So that no fault in a path waits for the end of a long run, and no input is replaced."""
        roles = {path.resolve(): "an earlier run" for path in self.against or ()}
        roles |= {path.resolve(): "an input" for path in inputs if path}
        written: set[Path] = set()
        for path in filter(None, (self.json, self.html, *more_outputs)):
            _check_writable(path)
            if role := roles.get(path.resolve()):
                raise BenchError(f"{path} is {role}; write the results to another file")
            if path.resolve() in written:
                raise BenchError(f"two outputs are named {path}; give each its own file")
            written.add(path.resolve())

    def earlier_runs(self, kind: type[SomeRun]) -> list[SomeRun]:
        self.check()
        return [kind.read(path) for path in self.against or ()]

    def report_saved(self, kind: type[SomeRun], saved: Path, report: Reporter[SomeRun]) -> None:
        self.check(saved)
        run = kind.read(saved)
        run.label = self.label or run.label
        self.publish([run, *self.earlier_runs(kind)], report)

    def conclude(self, runs: Sequence[SomeRun], report: Reporter[SomeRun]) -> None:
        """The first run is new. Without one answer, it does not replace an earlier file."""
        if runs[0].has_answers:
            self.publish(runs, report)
        runs[0].check_finished()

    def publish(self, runs: Sequence[SomeRun], report: Reporter[SomeRun]) -> None:
        tell_apart(runs)
        if self.json:
            runs[0].write(self.json)
        self.show(report(runs))

    def show(self, report: Report) -> None:
        terminal = Console()
        report.print(terminal if terminal.is_terminal else Console(width=_WIDTH_WHEN_PIPED))
        if self.html:
            report.write_html(self.html)


def tell_apart(runs: Iterable[Run]) -> None:
    """Numbers the labels that repeat, since tables and plots know a run by its label."""
    taken: set[str] = set()
    for run in runs:
        numbered = (f"{run.label} ({number})" for number in itertools.count(2))
        run.label = next(x for x in itertools.chain([run.label], numbered) if x not in taken)
        taken.add(run.label)


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise BenchError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise BenchError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BenchError(f"cannot write {path}: permission denied")
