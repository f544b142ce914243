"""A small OpenAI-compatible server on loopback, whose replies a test scripts."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    """Calls as (name, arguments) pairs, or content; or else a refusal, or a raw stream."""

    calls: list[tuple[str, str]] = field(default_factory=list)
    content: str = ""
    usage: dict = field(default_factory=dict)
    status: int = 200
    raw_stream: bytes | None = None
    finish_reason: str = "stop"
    raw_body: dict | None = None


class MockEndpoint(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer: Callable[[dict], Answer] = lambda body: Answer(content="Hello.")
        self.api_key: str | None = None
        self.metrics: str | None = None
        self.requests: list[dict] = []
        self.paths: set[str] = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: MockEndpoint

    def do_GET(self) -> None:
        if not self._admitted():
            return
        if self.path == "/metrics" and self.server.metrics:
            self._send_bytes(200, "text/plain", self.server.metrics.encode())
        else:
            found = self.path in ("/v1/models", "/health")
            self._send(200 if found else 404, {"data": [{"id": "mock"}]} if found else {})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self._admitted():
            return
        self.server.requests.append(body)
        self.server.paths.add(self.path)
        answer = self.server.answer(body)
        if answer.status != 200:
            self._send(answer.status, {"error": {"message": answer.content}})
        elif body.get("stream"):
            self._send_bytes(200, "text/event-stream", answer.raw_stream or _stream(answer))
        elif answer.raw_body:
            self._send(200, answer.raw_body)
        else:
            calls = [{"function": {"name": n, "arguments": a}} for n, a in answer.calls]
            message = {"content": answer.content or None, "tool_calls": calls}
            choice = {"message": message, "finish_reason": answer.finish_reason}
            self._send(200, {"choices": [choice], "usage": answer.usage})

    def _admitted(self) -> bool:
        key = self.server.api_key
        if key and self.headers["Authorization"] != f"Bearer {key}":
            self._send(401, {"error": {"message": "wrong key"}})
            return False
        return True

    def _send(self, status: int, body: dict) -> None:
        self._send_bytes(status, "application/json", json.dumps(body).encode())

    def _send_bytes(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def _stream(answer: Answer) -> bytes:
    deltas: list[dict] = [{"role": "assistant", "content": ""}]
    deltas += [{"content": character} for character in answer.content]
    for index, (name, arguments) in enumerate(answer.calls):
        functions = [{"name": name}, *({"arguments": character} for character in arguments)]
        deltas += [{"tool_calls": [{"index": index, "function": f}]} for f in functions]
    chunks: list[dict] = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": answer.finish_reason}]})
    chunks.append({"choices": [], "usage": answer.usage})
    events = [*(json.dumps(chunk, ensure_ascii=False) for chunk in chunks), "[DONE]"]
    return "".join(f"data: {event}\n\n" for event in events).encode()
