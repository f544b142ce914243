"""A benchmark's findings, for the terminal and as one self-contained HTML page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import rich.box
import rich.console
import rich.table
from rich.text import Text

from loadtest.errors import printable
from loadtest.harness.results import Run
from loadtest.stats import Paired, Rate

UNKNOWN = "–"

_IN_ASCII = str.maketrans({UNKNOWN: "-", "×": "x", "…": "..."})
_TEMPLATE = Path(__file__).with_name("report.html")


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    """This many columns on the left hold words. The rest hold figures."""
    in_terminal: bool = True


@dataclass(frozen=True)
class Report:
    title: str
    runs: Sequence[Run]
    tables: Sequence[Table]
    plots: Callable[[], Sequence[str]] = list
    """Draws SVG images. Only the page needs them, and drawing is slow."""
    warnings: Sequence[str] = ()

    def print(self, console: rich.console.Console) -> None:
        for table in self.tables:
            if table.in_terminal and table.rows:
                console.print(_terminal_table(table, console))
        for warning in self._all_warnings():
            console.print(_text(f"warning: {warning}", console, "yellow"), soft_wrap=True)

    def write_html(self, path: Path) -> None:
        template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), autoescape=True)
        page = template.render(report=self, warnings=self._all_warnings(), plots=self.plots())
        path.write_text(page, encoding="utf-8", errors="replace")

    def _all_warnings(self) -> list[str]:
        stops = [
            f"{r.label} stopped early: {r.stopped_early}" for r in self.runs if r.stopped_early
        ]
        return [*stops, *self.warnings]


def figure(value: float | None, form: str, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:{form}}{unit}"


def rate_with_interval(rate: Rate) -> str:
    low, high = rate.interval()
    return f"{rate.hits}/{rate.count} ({low:.0%} to {high:.0%})"


def percent_with_interval(rate: Rate) -> str:
    return UNKNOWN if rate.value is None else f"{rate.value:.1%}, {rate_with_interval(rate)}"


def points_with_interval(paired: Paired) -> str:
    low, high = paired.interval()
    return f"{100 * paired.difference:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def ratio_with_interval(ratio: float, interval: tuple[float, float] | None) -> str:
    return f"{ratio:.2f}×" + (" ({:.2f} to {:.2f})".format(*interval) if interval else "")


def failures(label: str, errors: Iterable[tuple[str, str | None]]) -> list[str]:
    """A warning, if any of these named requests has an error."""
    failed = [f"{name}: {error}" for name, error in errors if error]
    return [f"{label} has failed requests: {len(failed)}, first {failed[0]}"] if failed else []


def side_by_side(
    title: str, columns: Sequence[tuple[str, Mapping[str, str]]], caption: str
) -> Table:
    """A column of named figures under each heading."""
    names = dict.fromkeys(name for _, figures in columns for name in figures)
    rows = [[name, *(figures.get(name, UNKNOWN) for _, figures in columns)] for name in names]
    return Table(title, ["", *(heading for heading, _ in columns)], rows, caption)


def _text(words: str, console: rich.console.Console, style: str = "") -> Text:
    """Escapes what the terminal's encoding lacks."""
    shown = printable(words.translate(_IN_ASCII) if console.options.ascii_only else words)
    return Text(shown.encode(console.encoding, "backslashreplace").decode(console.encoding), style)


def _terminal_table(table: Table, console: rich.console.Console) -> rich.table.Table:
    drawn = rich.table.Table(
        title=_text(table.title, console, "bold"),
        title_justify="left",
        box=rich.box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for position, heading in enumerate(table.headings):
        drawn.add_column(
            _text(heading, console),
            justify="left" if position < table.text_columns else "right",
            overflow="fold",
        )
    for row in table.rows:
        drawn.add_row(*(_text(cell, console) for cell in row))
    return drawn
