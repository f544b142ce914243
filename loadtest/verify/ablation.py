"""Times the same calls with and without jump-forward and guesses, and says which to keep."""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from multiprocessing.pool import ThreadPool
from typing import get_args

from loadtest.client.reply import Json
from loadtest.grading.cases import Case
from loadtest.speed.driver import Driver
from loadtest.verify.checks import call_fault, required_call
from loadtest.verify.records import Advice, Check, Settings, Switch, Timing

SWITCHES: tuple[Switch, ...] = get_args(Switch)
FEWEST_ROUNDS = 3
UNDER_LOAD = "calls are valid under load, and with each switch off"

_NEGLIGIBLE = 1.03
# Student's t at 97.5%, by degrees of freedom. Between entries, the wider one is taken.
_T = {2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 9: 2.262, 14: 2.145, 29: 2.045}


@dataclass(frozen=True)
class SpeedUp:
    """Time without a switch over time with it, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, timing: Timing) -> "SpeedUp | None":
        """A round is one observation, since calls in one batch slow each other."""
        logs = [math.log(off / on) for on, off in zip(timing.on, timing.off, strict=False)]
        if len(logs) < FEWEST_ROUNDS:
            return None
        t = min(value for freedom, value in _T.items() if freedom < len(logs))
        mean, reach = statistics.fmean(logs), t * statistics.stdev(logs) / math.sqrt(len(logs))
        return cls(math.exp(mean), math.exp(mean - reach), math.exp(mean + reach))


class Switches:
    def __init__(self, driver: Driver, cases: Sequence[Case], settings: Settings) -> None:
        self._endpoint = driver.endpoint
        self._driver = driver
        self._levels = sorted({1, settings.concurrency})
        limits = {"max_tokens": settings.max_tokens} | self._endpoint.hard_limit
        self._bodies = [required_call(case) | limits for case in cases[: settings.concurrency]]
        self.validity = Check(name=UNDER_LOAD)
        self.timings: list[Timing] = []
        self.refusals: dict[Switch, str] = {}

    def prepare(self) -> None:
        self._driver.prime(self._bodies)
        for switch in SWITCHES:  # This also warms each path.
            reply = self._endpoint.chat(self._driver.fresh(self._bodies[0] | {switch: False}))
            if reply.error and reply.error.startswith("HTTP 400") and switch in reply.error:
                self.refusals[switch] = reply.error
            else:
                self.timings += [Timing(switch=switch, concurrency=n) for n in self._levels]

    def time_round(self, number: int) -> None:
        for level in self._levels:
            timings = [timing for timing in self.timings if timing.concurrency == level]
            batch = list(islice(cycle(self._bodies), number, number + level))
            # Each goes first in turn, so that a drift in the machine's speed favours none.
            variants = [None, *(timing.switch for timing in timings)]
            order = islice(cycle(variants), number, number + len(variants))
            seconds = {switch: self._time(batch, switch) for switch in order}
            for timing in timings:
                if (on := seconds[None]) and (off := seconds[timing.switch]):
                    timing.on.append(on)
                    timing.off.append(off)

    def _time(self, batch: Sequence[Json], without: Switch | None) -> float | None:
        bodies = [
            self._driver.fresh(body | ({without: False} if without else {})) for body in batch
        ]
        with ThreadPool(len(bodies)) as pool:
            began = time.perf_counter()
            replies = pool.map(self._endpoint.chat, bodies, chunksize=1)
            seconds = time.perf_counter() - began
        place = f"{len(bodies)} at once" + (f", {without} off" if without else "")
        faults = list(map(call_fault, bodies, replies))
        self.validity.add([fault and f"{place}: {fault}" for fault in faults])
        return None if any(faults) else seconds / len(bodies)


def advise(timings: Sequence[Timing], refusals: dict[Switch, str]) -> Iterator[Advice]:
    for switch in SWITCHES:
        if switch in refusals:
            yield Advice(switch=switch, value=None, reason=f"the server said {refusals[switch]}")
        else:
            yield _advice(switch, [timing for timing in timings if timing.switch == switch])


def _advice(switch: Switch, timings: Sequence[Timing]) -> Advice:
    speed_ups = {t.concurrency: known for t in timings if (known := SpeedUp.of(t))}
    if not speed_ups or len(speed_ups) < len(timings):
        reason = f"fewer than {FEWEST_ROUNDS} rounds were timed; raise --max-seconds"
        return Advice(switch=switch, value=None, reason=reason)
    pays = " and ".join(str(n) for n, s in speed_ups.items() if s.low > _NEGLIGIBLE)
    costs = " and ".join(str(n) for n, s in speed_ups.items() if s.high < 1 / _NEGLIGIBLE)
    if costs and not pays:
        return Advice(switch=switch, value="off", reason=f"it costs time at concurrency {costs}")
    if costs:
        reason = f"it pays at concurrency {pays}; turn it off if your load is nearer {costs}"
    elif pays:
        reason = f"it pays at concurrency {pays}"
    else:
        reason = "no clear difference was measured, so keep the default"
    return Advice(switch=switch, value="auto", reason=reason)
