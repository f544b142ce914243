"""A server to be launched: `python mock_server.py EVENTS NAME BEHAVIOUR --port N`."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

events, name, behaviour, _, port = sys.argv[1:6]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner = "callseal" if name == "callseal" else "vllm"
        self.send(503 if behaviour == "hangs" else 200, {"data": [{"id": "m", "owned_by": owner}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asks_about_a_policy = body.keys() == {"model", "messages", "max_tokens", "on_override"}
        if not asks_about_a_policy:
            note(prompt=body["messages"][-1]["content"])
        if behaviour == "refuses" and "tools" in body:
            self.send(400, {"error": {"message": "Invalid grammar specification"}})
            return
        call = {"function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
        self.send(200, {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "stop"}]})

    def send(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def note(**event):
    with Path(events).open("a") as file:
        print(json.dumps({"server": name} | event), file=file)


if behaviour == "crashes":
    print("ValueError: no kernel for this CPU")
    sys.exit("RuntimeError: Engine core initialization failed")
worker = subprocess.Popen(["sleep", "60"], start_new_session=True)
note(pids=[os.getpid(), worker.pid], flags=sys.argv[6:])
HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
