"""OpenTelemetry spans for the ingress and the replica.

No span has a client's text: neither a path, nor an error's message."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve.deploy.rpc.messages import Method
from serve.deploy.rpc.server import Emit, Handler
from serve.errors import StartupError
from serve.events import Failed
from serve.request import Request

_PROTOCOL = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
_PROPAGATOR = TraceContextTextMapPropagator()


class Tracing:
    def __init__(self, endpoint: str) -> None:
        """Make it before the engine, which reads the same variables."""
        if "service.name" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
            os.environ.setdefault("OTEL_SERVICE_NAME", "callseal")
        # Not the global provider, which is vLLM's to set.
        self._provider = TracerProvider(resource=Resource.create())
        self._provider.add_span_processor(BatchSpanProcessor(_exporter(endpoint)))
        self._tracer = self._provider.get_tracer("callseal")

    def around_app(self, app: ASGIApp) -> ASGIApp:
        async def traced(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("method") != "POST":  # Probes and scrapes would bury the rest.
                return await app(scope, receive, send)

            async def send_noted(message: Message) -> None:
                if message["type"] == "http.response.start":
                    _note_response(span, scope, message["status"])
                await send(message)

            with self._tracer.start_as_current_span(
                "POST",
                _PROPAGATOR.extract(Headers(scope=scope)),
                trace.SpanKind.SERVER,
                {"http.request.method": "POST"},
                record_exception=False,
                set_status_on_exception=False,
            ) as span:
                return await app(scope, receive, send_noted)

        return traced

    def around_replica(self, answer: Handler) -> Handler:
        async def traced(method: Method, request: Request, emit: Emit) -> None:
            with self._tracer.start_as_current_span(
                f"replica {method}",
                _PROPAGATOR.extract(request.trace),
                trace.SpanKind.SERVER,
                {"gen_ai.request.model": request.model or ""},
                record_exception=False,
                set_status_on_exception=False,
            ) as span:

                def noting(output: Any) -> None:
                    if isinstance(output, Failed) and output.error.status >= 500:
                        span.set_status(trace.StatusCode.ERROR)
                    emit(output)

                await answer(method, request, noting)

        return traced

    @staticmethod
    def headers() -> dict[str, str]:
        """With these, another process goes on from the current span."""
        headers: dict[str, str] = {}
        _PROPAGATOR.inject(headers)
        return headers

    @staticmethod
    def note(fields: Mapping[str, Any]) -> None:
        """Puts the fields of a request's log line on the current span."""
        span = trace.get_current_span()
        for name, value in fields.items():
            if value is not None and name != "error":
                span.set_attribute(f"callseal.{name}", value)
        if fields["outcome"] == "failed":  # A stream has sent its 200 by then.
            span.set_status(trace.StatusCode.ERROR)

    async def flush(self) -> None:
        """Ray ends the process with no exit handlers."""
        for provider in (self._provider, trace.get_tracer_provider()):
            if isinstance(provider, TracerProvider):
                await asyncio.to_thread(provider.force_flush)


def start_tracing(endpoint: str | None) -> Tracing | None:
    return Tracing(endpoint) if endpoint else None


def _exporter(endpoint: str) -> SpanExporter:
    from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    guessed = "http/protobuf" if endpoint.endswith("/v1/traces") else "grpc"
    protocol = os.environ.setdefault(_PROTOCOL, guessed)
    if protocol == "grpc":
        return over_grpc.OTLPSpanExporter(endpoint, insecure=True)  # Unless it begins https://.
    if protocol == "http/protobuf":
        return over_http.OTLPSpanExporter(endpoint)
    raise StartupError(f"{_PROTOCOL} is grpc or http/protobuf, not {protocol!r}")


def _note_response(span: trace.Span, scope: Scope, status: int) -> None:
    span.set_attribute("http.response.status_code", status)
    if route := getattr(scope.get("route"), "path", None):
        span.update_name(f"POST {route}")
        span.set_attribute("http.route", route)
    if status >= 500:
        span.set_status(trace.StatusCode.ERROR)
