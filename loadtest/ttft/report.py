"""The findings of `callseal bench ttft`, beside those of earlier runs."""

from collections.abc import Iterator, Sequence

from loadtest.report import UNKNOWN, Report, Table, figure
from loadtest.stats import Spread
from loadtest.ttft.caveats import caveats, differences
from loadtest.ttft.plan import Mix, Scenario
from loadtest.ttft.run import Comparison, TtftRun

_PREFIX = {True: "prefix cached", False: "prefix not cached"}


def report(run: TtftRun, earlier: Sequence[TtftRun]) -> Report:
    runs = [run, *earlier]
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
            *(difference for other in earlier for difference in differences(run, other)),
        ],
    )


def _by_scenario(runs: Sequence[TtftRun], cached: bool) -> dict[Scenario, dict[str, Comparison]]:
    found: dict[Scenario, dict[str, Comparison]] = {}
    for run in runs:
        for comparison in run.comparisons:
            if comparison.scenario.prefix_cached == cached:
                found.setdefault(comparison.scenario, {})[run.label] = comparison
    return found


def _comparisons(runs: Sequence[TtftRun], cached: bool) -> Table:
    own = runs[0].label
    headings = ["request", "run", "count", "warm", "cold", "ratio"]
    headings += ["warm p95", "cold p95", "p95 ratio", "added", "our share"]
    rows = []
    for scenario, comparisons in _by_scenario(runs, cached).items():
        for position, (label, c) in enumerate(comparisons.items()):
            ours = comparisons.get(own) if label != own and c.added_seconds > 0 else None
            rows.append(
                [
                    *("" if position else scenario.name, label, f"{c.warm.count}+{c.cold.count}"),
                    *(_ms(c.warm.median), _ms(c.cold.median), f"{c.median_ratio:.2f}×"),
                    *(_ms(c.warm.p95), _ms(c.cold.p95), f"{c.p95_ratio:.2f}×"),
                    f"{c.added_seconds * 1000:+z,.0f}",
                    f"{ours.added_seconds / c.added_seconds:z.1%}" if ours else "",
                ]
            )
    caption = (
        "TTFT ends at the model's first byte of a free string or number. Figures are medians "
        "unless marked; the count is of warm and of cold requests. Added is cold less warm."
    )
    title = f"TTFT in ms, {_PREFIX[cached]}"
    if len(runs) == 1:
        without = [[row[0], *row[2:-1]] for row in (headings, *rows)]
        return Table(title, without[0], without[1:], caption)
    caption += f" Our share is what a cold schema adds in {own}, over what it adds in that run."
    return Table(title, headings, rows, caption, text_columns=2)


def _details(run: TtftRun, in_terminal: bool) -> Table:
    headings = ["request", "mix", "valid", "prompt tokens", "cached"]
    headings += ["first output", "TTFT", "TTFT p95", "first argument", "total"]
    rows = [
        [
            *(s.scenario.full_name, s.mix, f"{s.valid.hits}/{s.valid.count}"),
            *(figure(t.median if t else None, ",.0f") for t in (s.prompt_tokens, s.cached_tokens)),
            *(_median_ms(s.first_output), _median_ms(s.ttft)),
            _ms(s.ttft.p95) if s.ttft else UNKNOWN,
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
    from loadtest.plots import before_and_after, distributions

    for cached, words in _PREFIX.items():
        groups = {
            scenario.name: {label: (c.warm, c.cold) for label, c in comparisons.items()}
            for scenario, comparisons in _by_scenario(runs, cached).items()
        }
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


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}"
