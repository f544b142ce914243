"""Reads the rungs that a command line names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from loadtest.errors import BenchError

_URL = re.compile(r"\s*\w+://")

Source = Path | str
"""A saved accuracy run, or the URL of a server to measure."""


@dataclass(frozen=True)
class PlannedRung:
    label: str
    source: Source
    unconstrained: Source | None
    model: str | None
    rounded: bool


def read_plan(
    rungs: Sequence[str],
    unconstrained: Sequence[str],
    models: Sequence[str],
    rounded: Sequence[str],
) -> list[PlannedRung]:
    if len(rungs) < 2:
        raise BenchError("give two rungs or more, the top one first, as LABEL=URL or LABEL=FILE")
    named = [f"{Path(r).stem}={r}" if Path(r).is_file() else r for r in rungs]
    sources = _by_label("the rung", named, "URL or LABEL=FILE")
    baselines = _by_label("--unconstrained", unconstrained, "URL or LABEL=FILE")
    names = _by_label("--model", models, "NAME")
    for flag, labels in ("--unconstrained", baselines), ("--model", names), ("--rounded", rounded):
        _check_known(flag, labels, sources)
    return [
        PlannedRung(
            label,
            _source(source),
            _source(baselines[label]) if label in baselines else None,
            names.get(label),
            label in rounded,
        )
        for label, source in sources.items()
    ]


def _by_label(subject: str, texts: Sequence[str], form: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        label, _, value = text.partition("=")
        if not (label and value) or _URL.match(label):
            raise BenchError(f"{subject} {text!r} is not LABEL={form}")
        if label in values:
            raise BenchError(f"{subject} {text!r}: the label {label!r} is taken; give another")
        values[label] = value
    return values


def _check_known(flag: str, labels: Collection[str], rungs: Collection[str]) -> None:
    for label in labels:
        if label not in rungs:
            raise BenchError(f"{flag}: no rung is named {label!r}; they are {', '.join(rungs)}")


def _source(text: str) -> Source:
    return text if _URL.match(text) else Path(text)
