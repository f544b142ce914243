"""What a set of trials comes to."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from loadtest.bootstrap import middle_95, resampled_means
from loadtest.joint.plan import Arm, Plan
from loadtest.joint.trial import Trial
from loadtest.joint.turn import Turn
from loadtest.stats import Paired, Rate, Spread

_FEWEST_TO_RESAMPLE = 5


class Fit(BaseModel):
    """Out of the replies that gave the client no call. A failed request does not fit."""

    every: Rate
    after_result: Rate

    @classmethod
    def of(cls, turns: Iterable[tuple[Trial, Turn]]) -> Self:
        texts = [(trial, turn) for trial, turn in turns if turn.fault or not turn.called]
        return cls(
            every=Rate.of(not turn.fault for _, turn in texts),
            after_result=Rate.of(not turn.fault for trial, turn in texts if trial.follows_result),
        )


class ArmFigures(BaseModel):
    called: Rate
    beside_tools: Paired | None
    """Whether this arm called, and whether tools alone did."""
    fit: Fit | None
    right: Rate | None
    seconds: Spread | None
    """Of the text answers."""

    @classmethod
    def of(cls, trials: Sequence[Trial], arm: Arm) -> Self:
        turns = [(trial, trial.arms[arm]) for trial in trials]
        replies = [(trial, turn) for trial, turn in turns if not turn.error]
        decisions = [
            (turn.called, alone.called)
            for trial, turn in replies
            if arm is Arm.BOTH and (alone := trial.arms.get(Arm.TOOLS)) and not alone.error
        ]
        formatted = arm is not Arm.TOOLS
        return cls(
            called=Rate.of(turn.called for _, turn in replies),
            beside_tools=Paired.of(decisions) if decisions else None,
            fit=Fit.of(turns) if formatted else None,
            right=Rate.of(t.right for trial, t in turns if trial.has_answer) if formatted else None,
            seconds=Spread.of(turn.seconds for _, turn in turns if turn.answered),
        )


class Ratio(BaseModel):
    """The geometric mean of paired ratios, with a bootstrap's 95% interval."""

    count: int
    value: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, ratios: Sequence[float]) -> Self | None:
        if not ratios:
            return None
        logs = np.log(ratios)
        interval = None
        if len(logs) >= _FEWEST_TO_RESAMPLE:
            means = resampled_means(logs[:, None], np.arange(len(logs)), seed=0)
            interval = middle_95(np.exp(means))
        return cls(count=len(logs), value=np.exp(logs.mean()), interval=interval)


class Contest(BaseModel):
    """One request with both, against two passes, case by case."""

    right: Paired
    time: Ratio | None
    """In the cases that each answered in text."""
    time_to_last_pass: Ratio | None
    """The same, as if the first pass took no time: the most that a client could save of it."""

    @classmethod
    def of(cls, ours: Iterable[Trial], theirs: Iterable[Trial]) -> Self | None:
        peers = {trial.digest: trial for trial in theirs if Arm.TWO_PASS in trial.arms}
        pairs = [
            (trial.arms[Arm.BOTH], peer.arms[Arm.TWO_PASS], peer)
            for trial in ours
            if Arm.BOTH in trial.arms and (peer := peers.get(trial.digest))
        ]
        if not pairs:
            return None
        timed = [(one, two) for one, two, _ in pairs if one.answered and two.answered]
        return cls(
            right=Paired.of((one.right, two.right) for one, two, peer in pairs if peer.has_answer),
            time=Ratio.of([one.seconds / two.seconds for one, two in timed]),
            time_to_last_pass=Ratio.of(
                [one.seconds / (two.seconds - two.first_pass_seconds) for one, two in timed]
            ),
        )


class Figures(BaseModel):
    arms: dict[Arm, ArmFigures]
    by_budget: dict[int, Fit]
    against_two_passes: Contest | None

    @classmethod
    def of(cls, trials: Sequence[Trial], plan: Plan) -> Self:
        return cls(
            arms={arm: ArmFigures.of(trials, arm) for arm in plan.arms},
            by_budget={n: Fit.of((t, t.by_budget[n]) for t in trials) for n in plan.budgets},
            against_two_passes=Contest.of(trials, trials),
        )
