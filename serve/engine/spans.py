"""Makes vLLM's own span of each request a child of the replica's."""

from typing import Any

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from vllm.v1.metrics.stats import IterationStats


def current_headers(llm: Any) -> dict[str, str] | None:
    if not llm.output_processor.tracing_enabled:
        return None
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def trace_unfinished(llm: Any, request: Any) -> None:
    """vLLM writes no span for a request that is aborted, as one is when its reply is whole."""
    state = request.trace_headers and llm.output_processor.request_states.get(request.request_id)
    if state and state.stats.num_generation_tokens:
        llm.output_processor.do_tracing(request, state, IterationStats())
