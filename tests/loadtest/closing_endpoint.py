"""A loopback server whose replies a test scripts as they go on the wire, with any closure."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from loadtest.client.endpoint import HELLO

OVERRIDDEN = 422, "value_overridden"
OVERRIDES = {"overrides": [{"tool": "t", "pointer": "/n", "keyword": "maximum", "wanted": "25000"}]}


def choice(*calls, content=None, repairs=None, finish_reason=None):
    """Calls are (name, arguments) pairs; arguments that are not text are written as JSON."""
    functions = [
        {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for name, given in calls
    ]
    closure = {} if repairs is None else {"closure": {"reason": "max_tokens", "repairs": repairs}}
    return closure | {
        "message": {"content": content, "tool_calls": [{"function": f} for f in functions]},
        "finish_reason": finish_reason or ("length" if closure else "stop"),
    }


class ClosingEndpoint(ThreadingHTTPServer):
    """`answer` takes a request, and gives a `choice`, an HTTP status, or a status and a code."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.owner = "callseal"
        self.answer = lambda body: choice(content="Hello.")
        self.usage = {"prompt_tokens": 100, "completion_tokens": 10}
        self.requests = []
        self.unknown = {}
        """Fields, each with a value that gets HTTP 400, as from an older release."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        super().__exit__(*failure)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, {"data": [{"id": "mock", "owned_by": self.server.owner}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if unknown := [k for k, value in self.server.unknown.items() if body.get(k) == value]:
            self._send(400, {"error": {"message": f"{unknown[0]}: not permitted"}})
            return
        if body.keys() - {"on_override", "on_truncation"} == {"model", *HELLO}:
            answer = choice(content="Hi")  # The client asks whether a policy is known.
        else:
            self.server.requests.append(body)
            answer = self.server.answer(body)
        if not isinstance(answer, dict):
            status, code = answer if isinstance(answer, tuple) else (answer, None)
            in_stream = status == 422 and body.get("stream")
            error = {"message": "refused", "code": code}
            self._send(200 if in_stream else status, {"error": error}, in_stream)
        else:
            if body.get("stream"):
                answer = {"delta" if key == "message" else key: v for key, v in answer.items()}
            self._send(200, {"choices": [answer], "usage": self.server.usage}, body.get("stream"))

    def handle(self):
        with suppress(ConnectionError):  # A client may give up on a reply.
            super().handle()

    def _send(self, status, body, streamed=False):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        text = json.dumps(body)
        self.wfile.write((f"data: {text}\n\ndata: [DONE]\n\n" if streamed else text).encode())

    def log_message(self, *_):
        pass
