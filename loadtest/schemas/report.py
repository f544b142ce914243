"""What `callseal bench schemas` found."""

import statistics
from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

from loadtest.harness.report import Report, Table, figure
from loadtest.harness.results import Run
from loadtest.schemas.scaling import Scaling
from loadtest.schemas.trials import OURS, Outcome, Settings, Verdict

_FAILURES: tuple[Verdict, ...] = ("refused", "rejects valid", "accepts invalid", "no answer")


class Trials(BaseModel):
    set: str
    engine: str
    outcomes: list[Outcome]


class SchemasRun(Run):
    benchmark: Literal["schemas"] = "schemas"
    url: str = "this machine"
    model: str = "no model"
    settings: Settings
    trials: list[Trials] = Field(default_factory=list)
    scaling: list[Scaling] = Field(default_factory=list)


def report(run: SchemasRun) -> Report:
    ours = [trials for trials in run.trials if trials.engine == OURS]
    tables = [
        Table(
            "Schemas",
            ["set", "engine", "schemas", "pass", *_FAILURES],
            [_verdicts(trials) for trials in run.trials],
            "A schema passes if it compiles and every instance gets its label.",
            text_columns=2,
        ),
        Table(
            "The closer",
            ["set", "compile, median", "slowest", "feed, a token", "prefixes closed", "faults"],
            [_closer_figures(trials) for trials in ours],
            "CPU time. A fault is a dead end, or a closed document that jsonschema-rs rejects.",
        ),
        Table(
            "Feeding long values",
            ["value", "a tenth", "whole", "ratio"],
            [
                [s.value, f"{s.tenth:.3f} s", f"{s.whole:.3f} s", f"{s.whole / s.tenth:.1f}"]
                for s in run.scaling
            ],
        ),
        Table(
            "What the closer did not pass",
            ["set", "schema", "verdict", "detail"],
            [
                [trials.set, outcome.id, outcome.verdict, outcome.broken_promise or outcome.detail]
                for trials in ours
                for outcome in trials.outcomes
                if outcome.verdict != "pass" or outcome.broken_promise
            ],
            text_columns=4,
            in_terminal=False,
        ),
    ]
    return Report("Schema coverage", [run], tables)


def _verdicts(trials: Trials) -> list[str]:
    counts, total = Counter(outcome.verdict for outcome in trials.outcomes), len(trials.outcomes)
    failures = [str(counts[verdict]) for verdict in _FAILURES]
    return [trials.set, trials.engine, str(total), f"{counts['pass'] / total:.2%}", *failures]


def _closer_figures(trials: Trials) -> list[str]:
    outcomes = trials.outcomes
    compiles = [1e3 * o.compile_time for o in outcomes if o.compile_time is not None]
    tokens = sum(outcome.tokens for outcome in outcomes)
    feeding = 1e6 * sum(outcome.feed_time for outcome in outcomes) / tokens if tokens else None
    return [
        trials.set,
        figure(statistics.median(compiles) if compiles else None, ".2f", " ms"),
        figure(max(compiles, default=None), ",.0f", " ms"),
        figure(feeding, ".1f", " µs"),
        f"{sum(outcome.closings for outcome in outcomes):,}",
        str(sum(outcome.broken_promise is not None for outcome in outcomes)),
    ]
