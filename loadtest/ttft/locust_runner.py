"""Runs the Locust users in a process of their own, since Locust patches the standard library."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from loadtest.client.endpoint import Target
from loadtest.errors import BenchError
from loadtest.harness.options import API_KEY_VARIABLE
from loadtest.ttft.plan import Plan
from loadtest.ttft.samples import Sample

ORDERS_FILE = "orders.json"
OUT_OF_TIME = 124

_LOCUSTFILE = Path(__file__).with_name("locustfile.py")


class Orders(BaseModel):
    """What the Locust process finds in its working folder. It answers with a sample to a line."""

    target: Target
    plan: Plan


def run_locust(target: Target, plan: Plan, web_port: int | None) -> Iterator[Sample]:
    users = str(plan.workload.users)
    page = ["--web-host", "127.0.0.1", "--web-port", str(web_port)] if web_port else ["--headless"]
    command = [
        *(sys.executable, "-m", "locust", "--locustfile", str(_LOCUSTFILE), *page),
        *("--users", users, "--spawn-rate", users),
        *("--only-summary", "--loglevel", "ERROR", "--exit-code-on-error", "0"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        orders = Orders(target=target, plan=plan)
        Path(folder, ORDERS_FILE).write_text(orders.model_dump_json(), encoding="utf-8")
        log = Path(folder, "locust.log")
        with (
            log.open("wb") as errors,
            subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | {API_KEY_VARIABLE: target.api_key or ""},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # Ctrl-C is ours to handle.
            ) as locust,
        ):
            assert locust.stdout
            try:
                yield from map(Sample.model_validate_json, locust.stdout)
                status = locust.wait()
            finally:
                locust.kill()
        if status == OUT_OF_TIME:
            raise BenchError(f"the limit of {plan.max_seconds} s was reached; raise --max-seconds")
        if status:
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise BenchError(f"Locust ended with status {status}: {last_words}")
