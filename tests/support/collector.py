"""An OpenTelemetry collector on loopback, for either protocol. It keeps what it is sent."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service


class Collector:
    endpoint = None

    def __init__(self):
        self.exports = []

    def Export(self, request, _=None):
        self.exports.append(request)
        return messages.ExportTraceServiceResponse()

    def trace(self, trace_id, *names):
        """Its spans by name, once these have all come."""
        deadline = time.monotonic() + 60
        while True:
            spans = {
                span.name: span
                for export in list(self.exports)
                for resource in export.resource_spans
                for scope in resource.scope_spans
                for span in scope.spans
                if span.trace_id.hex() == trace_id
            }
            if spans.keys() >= set(names):
                return spans
            assert time.monotonic() < deadline, f"only {list(spans)} came"
            time.sleep(0.05)

    def has_seen(self, text):
        return any(text.encode() in export.SerializeToString() for export in list(self.exports))


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def traceparent(trace_id, span_id="ab" * 8):
    return {"traceparent": f"00-{trace_id}-{span_id}-01"}


@contextmanager
def collecting_grpc():
    collector, server = Collector(), grpc.server(ThreadPoolExecutor(2))
    service.add_TraceServiceServicer_to_server(collector, server)
    collector.endpoint = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield collector
    finally:
        server.stop(None)


@contextmanager
def collecting_http():
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            collector.Export(messages.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        collector.endpoint = f"http://127.0.0.1:{server.server_port}/v1/traces"
        try:
            yield collector
        finally:
            server.shutdown()
