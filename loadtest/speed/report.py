"""The findings of `callseal bench speed`: each server's figures, and the ratios between them."""

import shlex
import statistics
from collections.abc import Iterable, Iterator, Sequence

from loadtest.harness.report import (
    UNKNOWN,
    Report,
    Table,
    figure,
    rate_with_interval,
    ratio_with_interval,
)
from loadtest.speed.figures import FIGURES
from loadtest.speed.recital_report import recital_tables
from loadtest.speed.records import Measurement, Ratio, SpeedRun
from loadtest.speed.settings import Scenario
from loadtest.stats import Rate, share

_CACHE_GAP = 0.01
_CAPTIONS = {
    Scenario.CALLS: "A closed loop at temperature 0, with each prompt cached up to its last words.",
    Scenario.CHAT: "Streamed text without tools, one request at a time.",
    Scenario.OVERLOAD: "Streamed calls from four times as many clients as the engine has slots.",
    Scenario.OVERHEAD: "The ingress and replica processes, without the engine, over back-to-back "
    "calls. It includes what they use while they wait, so it is best measured with a fast model.",
    Scenario.LONG: "An uncached long prompt arrives during one call, and just before another.",
}


def report(run: SpeedRun, others: Sequence[SpeedRun]) -> Report:
    runs = [run, *others]
    ran = [each for each in runs if not each.not_run]
    kinds = {m.name: m.scenario for each in ran for m in each.measurements if m.answered}
    recited = [name for name, kind in kinds.items() if kind == Scenario.RECITAL]
    tables = [_table(name, kind, ran) for name, kind in kinds.items() if name not in recited]
    return Report(
        "Speed of tool calls",
        ran,
        [*tables, _ratios(run, recited), *recital_tables(run, ran), _commands(runs)],
        lambda: _plots(kinds, ran),
        list(_warnings(run, runs)),
    )


def _table(name: str, scenario: Scenario, runs: Sequence[SpeedRun]) -> Table:
    columns = {run.label: _column(found) for run in runs if (found := run.find(name))}
    cells = ([row, *(c[row] for c in columns.values())] for row in next(iter(columns.values())))
    rows = [row for row in cells if set(row[1:]) != {UNKNOWN}]
    return Table(name[0].upper() + name[1:], ["", *columns], rows, _CAPTIONS[scenario])


def _column(measurement: Measurement) -> dict[str, str]:
    samples = measurement.samples
    usages = [sample.usage for sample in measurement.answered]
    judged = measurement.scenario != Scenario.CHAT
    return {
        **{
            each.name: figure(measurement.figures.get(each.name), ".3f", f" {each.unit}".rstrip())
            for each in FIGURES[measurement.scenario]
        },
        "answered": f"{len(usages)}/{len(samples)} by {measurement.concurrency} at once",
        "valid": _rate(sample.valid for sample in samples) if judged else UNKNOWN,
        "correct": _rate(sample.correct for sample in samples) if judged else UNKNOWN,
        "prompt tokens, mean": _mean(usage.prompt_tokens for usage in usages),
        "  cached": _mean(usage.cached_tokens for usage in usages),
        "completion tokens, mean": _mean(usage.completion_tokens for usage in usages),
        "  sampled": _mean(usage.sampled_tokens for usage in usages),
    }


def _rate(outcomes: Iterable[bool | None]) -> str:
    return rate_with_interval(Rate.of(map(bool, outcomes)))


def _mean(counts: Iterable[int | None]) -> str:
    known = [count for count in counts if count is not None]
    return figure(statistics.fmean(known) if known else None, ".1f")


def _ratios(run: SpeedRun, left_out: Sequence[str]) -> Table:
    shown = [ratio for ratio in run.ratios if ratio.measurement not in left_out]
    peers = list(dict.fromkeys(ratio.peer for ratio in shown))
    groups: dict[tuple[str, str], dict[str, Ratio]] = {}
    for ratio in shown:
        groups.setdefault((ratio.measurement, ratio.figure), {})[ratio.peer] = ratio
    rows = []
    for names, by_peer in groups.items():
        row = [*names, *(_ratio(by_peer.get(peer)) for peer in peers)]
        if len(peers) > 1:
            fastest = next((ratio for ratio in by_peer.values() if ratio.fastest), None)
            row.append(f"{fastest.ratio:.2f}× {fastest.peer}" if fastest else UNKNOWN)
        rows.append(row)
    return Table(
        f"{run.label} over each peer (below 1 is faster, except in calls per second)",
        ["scenario", "figure", *peers, *(["the fastest peer"] if len(peers) > 1 else [])],
        rows,
        "Brackets hold 95% intervals, from resampling the requests. They leave out any drift of "
        "the machine between one server's turn and the next.",
        text_columns=2,
    )


def _ratio(ratio: Ratio | None) -> str:
    return ratio_with_interval(ratio.ratio, ratio.interval) if ratio else UNKNOWN


def _commands(runs: Sequence[SpeedRun]) -> Table:
    rows = [[run.label, shlex.join(run.command)] for run in runs if run.command]
    title = "How each server was started"
    return Table(title, ["server", "command"], rows, text_columns=2, in_terminal=False)


def _warnings(subject: SpeedRun, runs: Sequence[SpeedRun]) -> Iterator[str]:
    for run in runs:
        if run.not_run:
            yield f"{run.label} was not run: {run.not_run}"
            continue
        if not run.cache_salted:
            yield f"{run.label} refuses cache_salt; restart it between runs, to empty its cache"
        if run.model != subject.model:
            yield f"{run.label} served another model: {run.model}"
        yield from subject.mismatches(run)
        for measurement in run.measurements:
            if measurement.scenario == Scenario.OVERHEAD and run is not subject:
                continue
            for doubt in _doubts(measurement, subject):
                yield f"{run.label}, {measurement.name}: {doubt}"


def _doubts(measurement: Measurement, subject: SpeedRun) -> Iterator[str]:
    if measurement.skipped:
        yield f"skipped; {measurement.skipped}"
    if measurement.fault:
        yield measurement.fault
    elif errors := [sample.error for sample in measurement.samples if sample.error]:
        yield f"failed requests: {len(errors)}; the first: {errors[0]}"
    if invalid := sum(sample.valid is False for sample in measurement.answered):
        yield f"replies without a valid call, which are timed as calls all the same: {invalid}"
    strays = [s.id for s in measurement.answered if s.correct is False]
    if strays and measurement.scenario == Scenario.RECITAL:
        yield f"replies that are not the learnt ones: {len(strays)}; the first: {strays[0]}"
    if not measurement.answered or not (ours := subject.find(measurement.name)):
        return
    if {sample.id for sample in ours.samples} != {sample.id for sample in measurement.samples}:
        yield f"these were not the same requests as {subject.label}'s"
    mine, theirs = _share_cached(ours), _share_cached(measurement)
    if mine is not None and theirs is not None and abs(mine - theirs) > _CACHE_GAP:
        yield f"{theirs:.1%} of the prompt was cached, and {mine:.1%} in {subject.label}"
    if theirs == 0 and measurement.scenario != Scenario.CHAT:
        yield "no prompt was found in the prefix cache, so these times include the prefill"


def _share_cached(measurement: Measurement) -> float | None:
    return share((s.usage.cached_tokens, s.usage.prompt_tokens) for s in measurement.answered)


def _plots(kinds: dict[str, Scenario], runs: Sequence[SpeedRun]) -> list[str]:
    from loadtest.speed.plots import draw

    return draw(kinds, runs)
