"""Shares the time between the checks and the timings."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from multiprocessing import TimeoutError as OutOfTime
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from rich.progress import Progress

from loadtest.client.endpoint import Endpoint, Target
from loadtest.grading.cases import Case
from loadtest.harness.loops import measuring
from loadtest.speed.driver import Driver
from loadtest.verify.ablation import SWITCHES, UNDER_LOAD, Switches, advise
from loadtest.verify.checks import Checks, Trial
from loadtest.verify.records import Advice, Check, Settings, Verdict, VerifyRun

Result = TypeVar("Result")

_CHECKS_SHARE = 0.4


class _Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._began = time.monotonic()

    @property
    def share_used(self) -> float:
        return (time.monotonic() - self._began) / self._seconds

    def within(self, work: Callable[[], Result]) -> Result:
        """Raises OutOfTime at the limit, without waiting for the requests under way."""
        left = (1 - self.share_used) * self._seconds
        if left <= 0:
            raise OutOfTime
        with ThreadPool(1) as pool:
            return pool.apply_async(work).get(left)


def measure(target: Target, cases: Sequence[Case], settings: Settings, label: str) -> VerifyRun:
    clock = _Clock(settings.max_seconds)
    with Endpoint(target) as endpoint:
        is_callseal = endpoint.is_callseal
        checks = Checks(endpoint, cases, settings.max_tokens)
        plan = list(checks.all())
        reason = "it was not reached" if is_callseal else "only Callseal has this switch"
        run = VerifyRun.on(
            endpoint,
            label,
            settings=settings,
            is_callseal=is_callseal,
            checks=[check for check, _ in plan],
            timings=[],
            advice=[Advice(switch=switch, value=None, reason=reason) for switch in SWITCHES],
        )
        if is_callseal:
            run.checks.append(Check(name=UNDER_LOAD))
        with measuring(run) as progress, suppress(OutOfTime):
            _check(plan, clock, _CHECKS_SHARE if is_callseal else 1, progress)
            if is_callseal:
                driver = clock.within(partial(Driver, endpoint, progress, "timing"))
                _time(run, Switches(driver, cases, settings), clock, progress)
        run.climbs = checks.climbs.copy()  # A trial that was given up on may still be running.
    return run


def _check(
    plan: Sequence[tuple[Check, list[Trial]]], clock: _Clock, share: float, progress: Progress
) -> None:
    """The checks take turns. Past their share of the time, only those without a verdict go on."""
    bar = progress.add_task("checks", total=sum(len(trials) for _, trials in plan))
    for turn in zip_longest(*(trials for _, trials in plan)):
        for (check, _), trial in zip(plan, turn, strict=True):
            if trial and (clock.share_used < share or check.verdict == Verdict.NOT_RUN):
                check.add(clock.within(trial))
                progress.advance(bar)


def _time(run: VerifyRun, switches: Switches, clock: _Clock, progress: Progress) -> None:
    try:
        clock.within(switches.prepare)
        # With no switch to time, one round still checks the calls under load.
        rounds = range(run.settings.rounds if switches.timings else 1)
        for number in progress.track(rounds, description="timing: rounds"):
            clock.within(partial(switches.time_round, number))
    finally:
        # Copies: a round that was given up on may still be running, and would fail as we leave.
        run.timings = [timing.model_copy(deep=True) for timing in switches.timings]
        run.advice = list(advise(run.timings, switches.refusals))
        run.checks[-1] = switches.validity.model_copy(deep=True)
