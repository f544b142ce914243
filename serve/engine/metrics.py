"""vLLM's own Prometheus metrics, as the replica's process holds them."""

from typing import Any

from prometheus_client import REGISTRY, Metric
from vllm.v1.metrics.loggers import PrometheusStatLogger


class StatLogger(PrometheusStatLogger):  # type: ignore[misc]
    """Collecting takes milliseconds, so it is done again only after the engine has stepped."""

    _families: list[Metric] | None = None

    def record(self, *args: Any, **kwargs: Any) -> None:
        self._families = None
        super().record(*args, **kwargs)

    def families(self) -> list[Metric]:
        if self._families is None:
            self._families = [each for each in REGISTRY.collect() if each.name.startswith("vllm:")]
        return self._families


def engine_metrics(llm: Any) -> list[Metric]:
    """For an `AsyncLLM` that was given a `StatLogger`."""
    (logger,) = (each for each in llm.logger_manager.stat_loggers if isinstance(each, StatLogger))
    return logger.families()
