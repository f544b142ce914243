"""The load of a run: quiet, burst, quiet. It follows the server's own count of replicas."""

from dataclasses import dataclass, field
from typing import Literal

Phase = Literal["quiet", "burst", "after", "over"]

_NEXT: dict[Phase, Phase] = {"quiet": "burst", "burst": "after", "after": "over"}


def total(metrics: str, name: str, model: str | None = None) -> int | None:
    """The sum of a family's series, or the model's own where it has one. None if there is none."""
    series = dict(line.rsplit(" ", 1) for line in metrics.splitlines() if line.startswith(name))
    own = series.get(f'{name}{{model="{model}"}}')
    values = [own] if own else [v for key, v in series.items() if key.partition("{")[0] == name]
    return round(sum(map(float, values))) if values else None


@dataclass
class LoadShape:
    quiet_seconds: float
    burst_seconds: float
    expect_replicas: int | None
    """If set, the burst's seconds count from when there are this many, and the last phase's
    from when there are as few as at first."""
    patience: float

    phase: Phase = "quiet"
    replicas: list[tuple[float, int]] = field(default_factory=list)
    """Each change in their number, and when it was seen."""
    compiles: int | None = None
    """Since the burst began."""
    faults: list[str] = field(default_factory=list)
    _began: float = 0.0
    _settled: float | None = None
    _compiled_before: int | None = None

    def advance(self, now: float, replicas: int | None, compiled: int | None) -> Phase:
        if replicas is not None and (not self.replicas or self.replicas[-1][1] != replicas):
            self.replicas.append((now, replicas))
        if compiled is not None:
            if self.phase == "quiet":
                self._compiled_before = compiled
            elif self._compiled_before is not None:
                self.compiles = compiled - self._compiled_before
        if self.phase == "over":
            return self.phase

        if self._settled is None and self._is_settled(replicas):
            self._settled = now
        seconds = self.burst_seconds if self.phase == "burst" else self.quiet_seconds
        if self._settled is not None and now - self._settled >= seconds:
            self.phase, self._began, self._settled = _NEXT[self.phase], now, None
        elif self._settled is None and now - self._began > self.patience:
            seen = "no count of replicas" if replicas is None else f"{replicas} replicas"
            self.faults.append(f"{seen} after {self.patience:g} s of the {self.phase} phase")
            self.phase = "over"
        return self.phase

    def _is_settled(self, replicas: int | None) -> bool:
        if self.expect_replicas is None:
            return True
        if replicas is None:
            return False
        if self.phase == "burst":
            return replicas >= self.expect_replicas
        return self.phase == "quiet" or replicas <= self.replicas[0][1]
