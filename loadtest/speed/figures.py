"""The figures of each scenario, and their ratios between servers."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from loadtest.bootstrap import draws, middle_95
from loadtest.speed.records import Measurement, Ratio, Round, Sample, SpeedRun
from loadtest.speed.settings import Scenario

_RESAMPLES = 400
_FEWEST_PAIRS = 4


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    of: Callable[[Measurement], Callable[[Sequence[Sample]], float | None]]
    """Gives the statistic, which is then taken of the samples and of each resampling."""
    more_is_better: bool = False

    def value(self, measurement: Measurement) -> float | None:
        return self.of(measurement)(measurement.answered)


def percentile(values: Iterable[float | None], share: float) -> float | None:
    """The nearest rank, of the values that were measured."""
    known = sorted(value for value in values if value is not None)
    return known[max(0, math.ceil(share * len(known)) - 1)] if known else None


def _median(name: str, unit: str, read: Callable[[Sample], float | None]) -> Figure:
    def statistic(samples: Sequence[Sample]) -> float | None:
        known = [value for value in map(read, samples) if value is not None]
        return statistics.median(known) if known else None

    return Figure(f"{name}, median", unit, lambda _: statistic)


def _p99(name: str, read: Callable[[Sample], Iterable[float | None]]) -> Figure:
    def statistic(samples: Sequence[Sample]) -> float | None:
        return percentile((value for sample in samples for value in read(sample)), 0.99)

    return Figure(f"{name}, p99", "s", lambda _: statistic)


def _throughput(measurement: Measurement) -> Callable[[Sequence[Sample]], float | None]:
    """Calls over the wall time, put as Little's law has it so that requests can be resampled."""
    if not measurement.seconds:
        return lambda _: None
    in_flight = sum(sample.seconds for sample in measurement.answered) / measurement.seconds
    return lambda some: in_flight * sum(s.calls for s in some) / sum(s.seconds for s in some)


def _time_per_token(sample: Sample) -> float | None:
    later_tokens = (sample.usage.completion_tokens or 0) - 1
    if sample.first_output is None or later_tokens < 1:
        return None
    return (sample.seconds - sample.first_output) / later_tokens


def _cpu_ms(sample: Sample) -> float:
    return 1000 * sum(sample.cpu_seconds.values()) / sample.calls


def _role_cpu(role: str) -> Figure:
    def read(sample: Sample) -> float | None:
        seconds = sample.cpu_seconds.get(role)
        return None if seconds is None else 1000 * seconds / sample.calls

    return _median(f"{role} CPU per call", "ms", read)


def _over_rounds(
    name: str, unit: str, read: Callable[[Round], float | None], more_is_better: bool = False
) -> Figure:
    def of(measurement: Measurement) -> Callable[[Sequence[Sample]], float | None]:
        known = [value for value in map(read, measurement.rounds) if value is not None]
        return lambda _: statistics.median(known) if known else None

    return Figure(name, unit, of, more_is_better)


def _round_cpu(role: str) -> Figure:
    def read(round_: Round) -> float | None:
        return 1000 * round_.cpu_seconds[role] if role in round_.cpu_seconds else None

    return _over_rounds(f"{role} CPU per reply", "ms", read)


REPLY_RATE = _over_rounds("replies per second", "", lambda each: each.rate, more_is_better=True)
OWN_CPU = (_round_cpu("replica"), _round_cpu("ingress"))
_TIME_PER_CALL = _median("time per call", "s", lambda sample: sample.seconds / sample.calls)
_CALLS_PER_SECOND = Figure("calls per second", "", _throughput, more_is_better=True)
_PAUSE = _p99("pause in a stream", lambda sample: sample.pauses)

FIGURES: dict[Scenario, Sequence[Figure]] = {
    Scenario.CALLS: (
        _TIME_PER_CALL,
        _p99("time per call", lambda sample: [sample.seconds / sample.calls]),
        _CALLS_PER_SECOND,
    ),
    Scenario.CHAT: (
        _median("time per token", "s", _time_per_token),
        _median("time to first token", "s", lambda sample: sample.first_output),
        _median("time per reply", "s", lambda sample: sample.seconds),
    ),
    Scenario.OVERLOAD: (
        _CALLS_PER_SECOND,
        _PAUSE,
        _p99("wait for first output", lambda sample: [sample.first_output]),
        _TIME_PER_CALL,
    ),
    Scenario.OVERHEAD: (
        _median("CPU per call", "ms", _cpu_ms),
        _role_cpu("ingress"),
        _role_cpu("replica"),
        _TIME_PER_CALL,
    ),
    Scenario.RECITAL: (REPLY_RATE, *OWN_CPU),
    Scenario.LONG: (
        _TIME_PER_CALL,
        _PAUSE,
        _median("time per long prompt", "s", lambda sample: sample.long_prompt_seconds),
    ),
}


def figures_of(measurement: Measurement) -> dict[str, float]:
    if not measurement.answered:
        return {}
    values = {figure.name: figure.value(measurement) for figure in FIGURES[measurement.scenario]}
    return {name: value for name, value in values.items() if value is not None}


def ratios(run: SpeedRun, others: Sequence[SpeedRun]) -> Iterator[Ratio]:
    for ours in run.measurements:
        theirs = [(other, found) for other in others if (found := other.find(ours.name))]
        for figure in FIGURES[ours.scenario]:
            known = [(other, m) for other, m in theirs if m.figures.get(figure.name, 0) > 0]
            peers = [m.figures[figure.name] for other, m in known if not other.is_callseal]
            best = (max if figure.more_is_better else min)(peers, default=None)
            for other, measurement in known if figure.name in ours.figures else ():
                value = measurement.figures[figure.name]
                yield Ratio(
                    measurement=ours.name,
                    figure=figure.name,
                    peer=other.label,
                    fastest=value == best and not other.is_callseal,
                    ratio=ours.figures[figure.name] / value,
                    interval=ratio_interval(figure, ours, measurement),
                )


def ratio_interval(
    figure: Figure, ours: Measurement, theirs: Measurement
) -> tuple[float, float] | None:
    """A bootstrap's 95%. Where both answered the same requests, it resamples them in pairs."""
    mine, peers = (sorted(m.answered, key=lambda sample: sample.id) for m in (ours, theirs))
    # The calls of a burst or a round share one reading, so they show no spread.
    shared = ours.scenario in (Scenario.OVERHEAD, Scenario.RECITAL)
    if min(len(mine), len(peers)) < _FEWEST_PAIRS or shared:
        return None
    paired = [sample.id for sample in mine] == [sample.id for sample in peers]
    of_mine, of_peers = figure.of(ours), figure.of(theirs)
    resampled = []
    for picks, others in zip(
        draws(len(mine), 0, _RESAMPLES), draws(len(peers), int(not paired), _RESAMPLES), strict=True
    ):
        above, below = of_mine([mine[n] for n in picks]), of_peers([peers[n] for n in others])
        if above is not None and below:
            resampled.append(above / below)
    return middle_95(resampled) if resampled else None
