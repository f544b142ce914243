"""Runs `callseal serve` as a user would, and talks to it with the official client."""

import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import openai
import psutil

from tests.support.chat import join_stream

START_TIMEOUT_S = 600
CONTEXT = 2048
QUICK_IMPORTS = str(Path(__file__).with_name("quick_imports"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Stack:
    def __init__(self, model, folder, *flags, variables=None):
        self.model = str(model)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "serve.log"
        self.cache = folder / "cache"
        self._mark = uuid.uuid4().hex
        environment = {
            **os.environ,
            "PYTHONPATH": QUICK_IMPORTS,
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "XDG_CACHE_HOME": str(self.cache),
            "STARTED_BY_TEST": self._mark,
            "SPT_NOENV": "1",  # Or setting a process title overwrites the mark.
            **(variables or {}),
        }
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command(flags),
                stdout=log,
                stderr=subprocess.STDOUT,
                env=environment,
                cwd=folder,
                start_new_session=True,
            )
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="test", max_retries=0)
        self.http = httpx.Client(base_url=self.url, timeout=300)

    def command(self, flags):
        callseal = Path(sys.executable).with_name("callseal")
        return [callseal, "serve", self.model, "--port", str(self.port), *flags]

    def wait_until(self, condition):
        deadline = time.monotonic() + START_TIMEOUT_S
        while not condition():
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.2)

    def processes(self):
        """Everything that this server started, wherever it has been re-parented."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("STARTED_BY_TEST") == self._mark:
                    found.append(process)
        return found

    def stop(self, number=signal.SIGTERM, group=False):
        if self.process.poll() is None:
            # A terminal sends Ctrl-C to the whole group; a supervisor signals one process.
            (os.killpg if group or number == signal.SIGINT else os.kill)(self.process.pid, number)
        return self.process.wait(timeout=120)

    def named(self, title):
        """Ray and vLLM put what a process does in its title."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += [process] if title in " ".join(process.cmdline()) else []
        return found

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def total(self, name):
        """Over all its labels."""
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{"))

    def soon(self, condition):
        """For metrics, which replicas report every few seconds."""
        deadline = time.monotonic() + 30
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.2)
        return condition()

    def has_grown(self, name, past=0):
        return self.soon(lambda: self.total(name) > past)

    def post(self, **body):
        return self.http.post("/v1/chat/completions", json=body)

    def buffered(self, **body):
        return self.client.chat.completions.create(model=self.model, **body).model_dump()

    def streamed(self, **body):
        stream = self.client.chat.completions.create(
            model=self.model, stream=True, stream_options={"include_usage": True}, **body
        )
        return join_stream(chunk.model_dump() for chunk in stream)


@contextmanager
def started(model, folder, *flags, kind=Stack, **options):
    stack = kind(model, folder, *flags, **options)
    try:
        yield stack
    finally:
        try:
            stack.stop(group=True)  # Draining would take ten seconds.
        finally:
            for process in stack.processes():
                process.kill()


@contextmanager
def serving(model, folder, *flags, **options):
    with started(model, folder, *flags, **options) as stack:
        stack.wait_until(lambda: "curl " in stack.log.read_text())
        yield stack
