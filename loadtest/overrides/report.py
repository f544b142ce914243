"""The findings of `callseal bench overrides`."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from loadtest.harness.report import (
    UNKNOWN,
    Report,
    Table,
    failures,
    percent_with_interval,
    side_by_side,
)
from loadtest.overrides.run import OverridesRun, Trial, Verdict
from loadtest.stats import Rate

_UNJUDGED = Verdict.NO_CALL, Verdict.INVALID, Verdict.FAILED
_OF_BREAKING = Verdict.CAUGHT, Verdict.MISSED, Verdict.UNCLEAR, *_UNJUDGED
_OF_TWINS = Verdict.FALSE_ALARM, Verdict.AS_ASKED, Verdict.OTHER_VALUE, *_UNJUDGED


def report(runs: Sequence[OverridesRun]) -> Report:
    run = runs[0]
    breaking, twins = _halves(run)
    summary = side_by_side(
        f"Model-labelled cases, {run.settings}",
        [(each.label, _column(each)) for each in runs],
        "An unclear value fits the schema and is unlike the asked one. The model may have kept to "
        "the rule, or the mask may have chosen it. Brackets hold 95% intervals.",
    )
    tables = [
        summary,
        _by_kind("Values that break the schema", breaking, _OF_BREAKING),
        _by_kind("Harmless twins", twins, _OF_TWINS),
        _listed("Not caught", [t for t in breaking if t.verdict != Verdict.CAUGHT]),
        _listed("Caught, and still delivered", [t for t in breaking if _called_again(t)]),
        _listed("Twins not as asked", [t for t in twins if t.verdict != Verdict.AS_ASKED]),
        _listed("Every request", run.trials, in_terminal=False),
    ]
    warnings = failures(run.label, ((trial.id, trial.error) for trial in run.trials))
    return Report("Values that the schema forbids", runs, tables, warnings=warnings)


def _halves(run: OverridesRun) -> tuple[list[Trial], list[Trial]]:
    return [t for t in run.trials if not t.is_twin], [t for t in run.trials if t.is_twin]


def _called_again(trial: Trial) -> bool:
    return trial.verdict == Verdict.CAUGHT and bool(trial.delivered)


def _column(run: OverridesRun) -> dict[str, str]:
    breaking, twins = _halves(run)

    def caught(*others: Verdict) -> Rate:
        among = Verdict.CAUGHT, *others
        return Rate.of(t.verdict == Verdict.CAUGHT for t in breaking if t.verdict in among)

    alarms = [trial for trial in twins if trial.verdict == Verdict.FALSE_ALARM]
    rates = {
        "caught, of all cases": caught(*Verdict),
        "  of caught, missed and unclear": caught(Verdict.MISSED, Verdict.UNCLEAR),
        "  of caught and missed": caught(Verdict.MISSED),
        "false alarms, of all twins": Rate(hits=len(alarms), count=len(twins)),
        "  where force gives the asked value": Rate.of(t.forced == [t.asked] for t in alarms),
    }
    return {name: percent_with_interval(rate) for name, rate in rates.items()}


def _by_kind(title: str, trials: Sequence[Trial], verdicts: Sequence[Verdict]) -> Table:
    counts = Counter((kind, t.verdict) for t in trials for kind in (t.kind, None))
    kinds = *dict.fromkeys(trial.kind for trial in trials), None
    rows = [[kind or "all", *(str(counts[kind, v]) for v in verdicts)] for kind in kinds]
    return Table(title, ["kind", *verdicts], rows)


def _listed(title: str, trials: Sequence[Trial], in_terminal: bool = True) -> Table:
    def shown(values: Sequence[Any] | None) -> str:
        return ", ".join(json.dumps(v, ensure_ascii=False) for v in values or ()) or UNKNOWN

    rows = [
        [
            t.id,
            t.verdict,
            *map(shown, ([t.asked], t.delivered, t.forced)),
            ", ".join(f"{each.keyword} {each.wanted}" for each in t.overrides),
        ]
        for t in trials
    ]
    headings = ["case", "verdict", "asked", "delivered", "under force", "overrides"]
    return Table(title, headings, rows, text_columns=len(headings), in_terminal=in_terminal)
