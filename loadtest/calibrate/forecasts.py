"""Decisions as arrays: what each forecast, and how far off it was."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loadtest.bootstrap import Floats, Indices
from loadtest.calibrate.decisions import Decision


@dataclass(frozen=True)
class Forecasts:
    """Each array has an entry for each decision."""

    cases: Indices
    confidence: Floats
    right: NDArray[np.bool_]
    brier: Floats
    log_loss: Floats
    """NaN where the label has no logprob."""


class Logprobs:
    """The options of many decisions, end to end, since their numbers differ."""

    def __init__(self, decisions: Sequence[Decision]) -> None:
        sizes = [len(decision.options) for decision in decisions]
        labels = [decision.labelled for decision in decisions]
        raw = np.array([option.logprob for decision in decisions for option in decision.options])
        self._starts = np.cumsum([0, *sizes[:-1]])
        self._owners = np.repeat(np.arange(len(sizes)), sizes)
        self._tops = self._starts + [decision.top for decision in decisions]
        self._labels = self._starts + [label or 0 for label in labels]
        self._gaps = raw - raw[self._tops][self._owners]
        self._served_at = np.array([decision.temperature for decision in decisions])
        self.scored = np.array([label is not None for label in labels])
        self.cases = np.unique([str(d.case) for d in decisions], return_inverse=True)[1]

    def at(self, temperature: float | None = None) -> Forecasts:
        """Without a temperature, as the server gave them."""
        scaled = self._gaps / (temperature or self._served_at[self._owners])
        logs = scaled - np.log(np.add.reduceat(np.exp(scaled), self._starts))[self._owners]
        posteriors = np.exp(logs)
        of_label = np.where(self.scored, posteriors[self._labels], 0)
        return Forecasts(
            cases=self.cases,
            confidence=posteriors[self._tops],
            right=self.scored & (self._labels == self._tops),
            brier=np.add.reduceat(posteriors**2, self._starts) - 2 * of_label + 1,
            log_loss=np.where(self.scored, 0 - logs[self._labels], np.nan),
        )
