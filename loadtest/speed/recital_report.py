"""The tables of the `recital` scenario, with a row for each load."""

from collections.abc import Sequence

from loadtest.harness.report import UNKNOWN, Table, figure
from loadtest.speed.figures import OWN_CPU, REPLY_RATE
from loadtest.speed.records import Measurement, SpeedRun
from loadtest.speed.settings import Load


def recital_tables(run: SpeedRun, runs: Sequence[SpeedRun]) -> list[Table]:
    loads = [load for load in run.settings.loads if any(each.find(load.name) for each in runs)]
    return [_rates(loads, runs), _ratios(loads, run), _own_cpu(loads, run)]


def _rates(loads: Sequence[Load], runs: Sequence[SpeedRun]) -> Table:
    headings = [heading for run in runs for heading in (run.label, "recited")]
    rows = [
        [load.name, *(cell for run in runs for cell in _rate(run.find(load.name)))]
        for load in loads
    ]
    caption = (
        "The median round, and in brackets the slowest and the fastest. Streamed at temperature 0 "
        "under tool_choice auto, with each prompt cached up to its last words."
    )
    return Table("Recital: replies per second", ["", *headings], rows, caption)


def _rate(measurement: Measurement | None) -> tuple[str, str]:
    if not measurement or not measurement.rounds:
        return UNKNOWN, UNKNOWN
    rates = [each.rate for each in measurement.rounds]
    recited = sum(bool(sample.correct) for sample in measurement.samples)
    return (
        f"{measurement.figures[REPLY_RATE.name]:.2f} ({min(rates):.2f} to {max(rates):.2f})",
        f"{recited}/{len(measurement.samples)}",
    )


def _ratios(loads: Sequence[Load], run: SpeedRun) -> Table:
    ratios = {(r.measurement, r.peer): r.ratio for r in run.ratios if r.figure == REPLY_RATE.name}
    peers = list(dict.fromkeys(peer for _, peer in ratios))
    rows = [
        [
            load.name,
            *(figure(ratios.get((load.name, peer)), ".2f", "×") for peer in peers),
        ]
        for load in loads
        if peers
    ]
    title = f"Recital: {run.label}'s rate over each peer's"
    return Table(title, ["", *peers], rows, "Above 1 is faster.")


def _own_cpu(loads: Sequence[Load], run: SpeedRun) -> Table:
    rows = [
        [
            load.name,
            *(figure(found.figures.get(each.name), ".1f", " ms") for each in OWN_CPU),
        ]
        for load in loads
        if (found := run.find(load.name)) and any(each.cpu_seconds for each in found.rounds)
    ]
    headings = ["", *(each.name for each in OWN_CPU)]
    caption = "The median round. The engine and Ray's proxy are left out."
    return Table(f"Recital: {run.label}'s own CPU time", headings, rows, caption)
