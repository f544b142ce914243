"""The findings of `callseal bench verify`."""

import statistics
import textwrap
from collections.abc import Iterator, Sequence
from itertools import starmap

from loadtest.harness.report import UNKNOWN, Report, Table, rate_with_interval, ratio_with_interval
from loadtest.ladder.report import grades
from loadtest.ladder.run import Climb, Rung
from loadtest.stats import Rate
from loadtest.verify.ablation import SpeedUp
from loadtest.verify.records import Check, Timing, Verdict, VerifyRun


def report(run: VerifyRun) -> Report:
    checks = Table(
        "The guarantee",
        ["check", "verdict", "replies that passed"],
        [
            [c.name, c.verdict, rate_with_interval(r) if (r := _rate(c)).count else UNKNOWN]
            for c in run.checks
        ],
        "Brackets hold 95% intervals.",
        text_columns=2,
    )
    timings = Table(
        "What each switch is worth",
        ["switch", "concurrency", "rounds", "per call, on", "off", "speed-up"],
        [_timing_row(timing) for timing in run.timings if timing.on],
        "The same calls, in turn with the server's defaults and with one switch off. A time is a "
        "batch's over its calls. A speed-up above 1 means that the switch pays.",
    )
    advice = Table(
        "Flags for callseal serve",
        ["flag", "use", "why"],
        [[f"--{each.switch}", each.value or UNKNOWN, each.reason] for each in run.advice],
        text_columns=3,
    )
    faults = Table(
        "Every fault",
        ["check", "fault"],
        [[check.name, fault] for check in run.checks for fault in check.faults],
        text_columns=2,
        in_terminal=False,
    )
    return Report(
        "Checks of a deployment",
        [run],
        [checks, *starmap(_ladder, run.climbs.items()), timings, advice, faults],
        lambda: _plots(run),
        list(_warnings(run)),
    )


def _ladder(policy: str, climbs: Sequence[Climb]) -> Table:
    rungs = {str(b or "ample"): Rung.of(climbs, b) for b in (*climbs[0].by_budget, None)}
    return grades(
        f"What a budget does under {policy}: {len(climbs)} cases",
        rungs,
        "A case's small budgets are sent at once, and the ample one alone, with the prefill.",
    )


def _rate(check: Check) -> Rate:
    return Rate(hits=check.passes, count=check.passes + len(check.faults))


def _timing_row(timing: Timing) -> list[str]:
    gain = SpeedUp.of(timing)
    return [
        timing.switch,
        str(timing.concurrency),
        str(len(timing.on)),
        *(f"{statistics.geometric_mean(times):.3f} s" for times in (timing.on, timing.off)),
        ratio_with_interval(gain.value, (gain.low, gain.high)) if gain else UNKNOWN,
    ]


def _warnings(run: VerifyRun) -> Iterator[str]:
    if not run.is_callseal:
        yield "this is not Callseal, so closures, the policies and the switches do not apply"
    for check in run.checks_with(Verdict.FAIL):
        yield f"not true that {check.name}: {textwrap.shorten(check.faults[0], 400)}"


def _plots(run: VerifyRun) -> list[str]:
    from loadtest.harness.plots import canvas, data_url, rates

    plots = [rates("Replies that passed", {run.label: {c.name: _rate(c) for c in run.checks}})]
    gains = {f"{t.switch}, {t.concurrency} at once": SpeedUp.of(t) for t in run.timings}
    if known := {name: gain for name, gain in gains.items() if gain}:
        with canvas(8, 1.2 + 0.35 * len(known)) as figure:
            axes = figure.subplots()
            for name, gain in known.items():
                reach = [[gain.value - gain.low], [gain.high - gain.value]]
                axes.errorbar([gain.value], [name], xerr=reach, fmt="o", color="C0")
            axes.axvline(1, color="grey", linewidth=1)
            axes.set(
                title="Speed-up from each switch", xlabel="time with it off, over time with it on"
            )
            axes.set_ylim(len(known) - 0.5, -0.5)
            plots.append(data_url(figure))
    return plots
