"""The findings of `callseal bench ttft`, beside those of earlier runs."""

from collections.abc import Iterator, Sequence

from loadtest.harness.report import UNKNOWN, Report, Table, figure
from loadtest.stats import Spread
from loadtest.ttft.caveats import caveats
from loadtest.ttft.plan import Mix, Scenario
from loadtest.ttft.run import Comparison, Summary, TtftRun

_PREFIX = {True: "prefix cached", False: "prefix not cached"}

WarmAndCold = tuple[Summary, Summary]


def report(runs: Sequence[TtftRun]) -> Report:
    run, *earlier = runs
    return Report(
        "Time to first token: cold and warm schemas",
        runs,
        [
            *(_comparisons(runs, cached) for cached in _PREFIX),
            *(_details(each, in_terminal=each is run) for each in runs),
        ],
        lambda: list(_plots(runs)),
        [
            *(caveat for each in runs for caveat in caveats(each)),
            *run.mismatches(*earlier),
        ],
    )


def _by_scenario(runs: Sequence[TtftRun], cached: bool) -> dict[Scenario, dict[str, WarmAndCold]]:
    found: dict[Scenario, dict[str, WarmAndCold]] = {}
    for run in runs:
        for warm, cold in run.warm_and_cold():
            if warm.scenario.prefix_cached == cached and warm.total and cold.total:
                found.setdefault(warm.scenario, {})[run.label] = warm, cold
    return found


def _comparisons(runs: Sequence[TtftRun], cached: bool) -> Table:
    own = runs[0].label
    rows = [
        {
            "request": "" if position else scenario.name,
            "run": label,
            **_ttft_cells(warm, cold),
            "our share": "" if label == own else _our_share(pairs.get(own), (warm, cold)),
            "added to first output": _added(warm.first_output, cold.first_output),
            "added to total": _added(warm.total, cold.total),
        }
        for scenario, pairs in _by_scenario(runs, cached).items()
        for position, (label, (warm, cold)) in enumerate(pairs.items())
    ]
    caption = (
        "TTFT ends at the model's first byte of a free string or number. Figures are medians "
        "unless marked; the count is of warm and of cold requests that have a TTFT. Added is cold "
        "less warm. The last two columns are of all answered requests; a total also follows the "
        "reply's length."
    )
    alone = len(runs) == 1
    if not alone:
        caption += f" Our share is what a cold schema adds in {own}, over what it adds in that run."
    hidden = ("run", "our share") if alone else ()
    headings = [name for row in rows[:1] for name in row if name not in hidden]
    cells = [[row[name] for name in headings] for row in rows]
    return Table(f"TTFT in ms, {_PREFIX[cached]}", headings, cells, caption, 1 if alone else 2)


def _ttft_cells(warm: Summary, cold: Summary) -> dict[str, str]:
    both = _compared(warm, cold)
    return {
        "count": "+".join(str(each.ttft.count if each.ttft else 0) for each in (warm, cold)),
        "warm": _median_ms(warm.ttft),
        "cold": _median_ms(cold.ttft),
        "ratio": figure(both.median_ratio if both else None, ".2f", "×"),
        "warm p95": _p95_ms(warm.ttft),
        "cold p95": _p95_ms(cold.ttft),
        "p95 ratio": figure(both.p95_ratio if both else None, ".2f", "×"),
        "added": _added(warm.ttft, cold.ttft),
    }


def _compared(warm: Summary, cold: Summary) -> Comparison | None:
    return Comparison.of(warm.scenario, warm.ttft, cold.ttft) if warm.ttft and cold.ttft else None


def _our_share(ours: WarmAndCold | None, theirs: WarmAndCold) -> str:
    part, whole = _compared(*ours) if ours else None, _compared(*theirs)
    if part and whole and whole.added_seconds > 0:
        return f"{part.added_seconds / whole.added_seconds:z.1%}"
    return ""


def _added(warm: Spread | None, cold: Spread | None) -> str:
    return f"{(cold.median - warm.median) * 1000:+z,.0f}" if warm and cold else UNKNOWN


def _details(run: TtftRun, in_terminal: bool) -> Table:
    headings = ["request", "mix", "valid", "prompt tokens", "cached"]
    headings += ["first output", "TTFT", "TTFT p95", "first argument", "total"]
    rows = [
        [
            *(s.scenario.full_name, s.mix, f"{s.valid.hits}/{s.valid.count}"),
            *(figure(t.median if t else None, ",.0f") for t in (s.prompt_tokens, s.cached_tokens)),
            *(_median_ms(s.first_output), _median_ms(s.ttft)),
            _p95_ms(s.ttft),
            *(_median_ms(s.first_argument), _median_ms(s.total)),
        ]
        for s in run.summaries
    ]
    caption = (
        "Medians unless marked, times in ms. The first output is any text or tool name, forced or "
        "not. The first argument is the first key with the whole of its value."
    )
    return Table(f"Every mix: {run.label}", headings, rows, caption, 2, in_terminal)


def _plots(runs: Sequence[TtftRun]) -> Iterator[str]:
    from loadtest.harness.plots import before_and_after, distributions

    for cached, words in _PREFIX.items():
        groups: dict[str, dict[str, tuple[Spread, Spread]]] = {}
        for scenario, pairs in _by_scenario(runs, cached).items():
            for label, (warm, cold) in pairs.items():
                if warm.ttft and cold.ttft:
                    groups.setdefault(scenario.name, {})[label] = warm.ttft, cold.ttft
        if groups:
            yield before_and_after(f"TTFT, {words}", ("warm", "cold"), groups)
    by_mix = {
        mix.value: [
            s.ttft for s in runs[0].samples if s.ttft and s.mix is mix and s.scenario.prefix_cached
        ]
        for mix in Mix
    }
    if any(by_mix.values()):
        yield distributions(f"TTFT by mix, prefix cached: {runs[0].label}", "seconds", by_mix)


def _median_ms(spread: Spread | None) -> str:
    return _ms(spread.median) if spread else UNKNOWN


def _p95_ms(spread: Spread | None) -> str:
    return _ms(spread.p95) if spread else UNKNOWN


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}"
