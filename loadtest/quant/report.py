"""The findings of `callseal bench quant`."""

from collections.abc import Iterator
from dataclasses import replace

from loadtest.accuracy.report import caveats, changes
from loadtest.harness.report import (
    UNKNOWN,
    Report,
    Table,
    percent_with_interval,
    points_with_interval,
)
from loadtest.quant.run import QuantRun, Rung
from loadtest.stats import Rate


def report(run: QuantRun) -> Report:
    top, *lower = (rung.run for rung in run.rungs)
    runs = [each for rung in run.rungs for each in (rung.run, rung.unconstrained) if each]
    differing = [replace(table, in_terminal=False) for r in lower for table in changes(r, top)]
    return Report(
        "Tool calls down a quantisation ladder",
        runs,
        [_validity(run), _agreement(run), *differing],
        lambda: _plots(run),
        [*_warnings(run), *caveats(runs)],
    )


def _validity(run: QuantRun) -> Table:
    rates = [_own_rates(rung) for rung in run.rungs]
    names = list(dict.fromkeys(name for each in rates for name in each))
    rows = [
        [
            rung.run.label,
            rung.rounding or "as served",
            *(percent_with_interval(each[name]) if name in each else UNKNOWN for name in names),
        ]
        for rung, each in zip(run.rungs, rates, strict=True)
    ]
    return Table(
        f"Each rung: {run.rungs[0].run.settings}",
        ["rung", "weights", *names],
        rows,
        "Schema-valid is out of the replies that tried a call or failed. Brackets hold 95% "
        "intervals.",
        text_columns=2,
    )


def _agreement(run: QuantRun) -> Table:
    rows = [
        [
            label,
            *map(percent_with_interval, (each.tools, each.arguments)),
            points_with_interval(each.correct),
        ]
        for label, each in run.agreement.items()
    ]
    return Table(
        f"Agreement with {run.rungs[0].run.label}",
        ["rung", "same tools", "same arguments", "change in correct, points"],
        rows,
        "Same tools counts two replies without a call as alike. Same arguments is out of the "
        "cases in which the top rung made a call, and needs the same tools too.",
    )


def _own_rates(rung: Rung) -> dict[str, Rate]:
    summaries = {"": rung.run.summary}
    if rung.unconstrained:
        summaries[", unconstrained"] = rung.unconstrained.summary
    return {
        **{f"schema-valid{suffix}": each.valid for suffix, each in summaries.items()},
        **{f"correct{suffix}": each.correct for suffix, each in summaries.items()},
    }


def _warnings(run: QuantRun) -> Iterator[str]:
    if rounded := [rung.run.label for rung in run.rungs if rung.rounding]:
        yield (
            f"rounded weights, not a quantised kernel: {', '.join(rounded)}. "
            "That shows what rounding costs in accuracy, and nothing of speed or memory"
        )
    top = run.rungs[0].run
    for rung in run.rungs:
        yield from top.mismatches(rung.run)
        if free := rung.unconstrained:
            yield from rung.run.mismatches(free)
            if free.settings.strict or free.settings.tool_choice == "required":
                yield f"{free.label} asked for a strict or required call, which servers constrain"
    if top.settings.temperature:
        yield "the temperature is above 0, so rungs also disagree by chance"


def _plots(run: QuantRun) -> list[str]:
    from loadtest.harness.plots import rates

    series = {rung.run.label: _own_rates(rung) for rung in run.rungs}
    for label, each in run.agreement.items():
        series[label] |= {"same tools": each.tools, "same arguments": each.arguments}
    return [rates("Each rung, and its agreement with the top one", series)]
