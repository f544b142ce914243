"""Hands a plan's trials to any number of users, warming the server before each scenario."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator

from loadtest.client.endpoint import Endpoint
from loadtest.ttft.plan import Mix, Plan, Scenario
from loadtest.ttft.samples import Sample, failure, measure
from loadtest.ttft.trials import Trial, TrialWriter

_FAILURES_IN_A_ROW = 3


class Schedule:
    def __init__(self, plan: Plan, endpoint: Endpoint, record: Callable[[Sample], None]) -> None:
        self._plan = plan
        self._endpoint = endpoint
        self._record = record
        self._writer = TrialWriter(plan, endpoint.hard_limit)
        self._introduced: set[str] = set()
        self._failures: Counter[Scenario] = Counter()
        self._trials = self._in_order()
        self._turn = threading.Lock()  # Nobody starts a scenario while it is being warmed.
        self._in_flight = 0

    def run_next(self) -> bool:
        """Sends one trial and records it. False once none is left."""
        with self._turn:
            trial = next(self._trials, None)
            if trial is None:
                return False
            self._in_flight += 1
        try:
            sample = measure(self._endpoint, trial, self._plan.workload.pause)
            failures = self._failures[trial.scenario] + 1 if sample.failed else 0
            self._failures[trial.scenario] = failures
            self._record(sample)
        finally:
            self._in_flight -= 1
        return True

    @property
    def idle(self) -> bool:
        return not self._in_flight

    def _in_order(self) -> Iterator[Trial]:
        for scenario in self._plan.scenarios():
            if self._warm_up(scenario):
                for mix in self._plan.turns(scenario):
                    if self._failures[scenario] >= _FAILURES_IN_A_ROW:
                        break
                    yield self._writer.trial(scenario, mix)

    def _warm_up(self, scenario: Scenario) -> bool:
        """False if the server cannot take this scenario, as when its context is too short."""
        trial = self._writer.trial(scenario.model_copy(update={"prefix_cached": True}), Mix.WARM)
        if error := self._endpoint.chat(trial.body).error:
            sample = failure(trial, f"while warming up: {error}")
            self._record(sample.model_copy(update={"scenario": scenario}))
            return False
        for name, body in self._writer.introductions(scenario).items():
            if name not in self._introduced:
                self._introduced.add(name)
                self._endpoint.chat(body)
        return True
