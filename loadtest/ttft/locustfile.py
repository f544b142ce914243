"""The Locust user. `callseal bench ttft` starts Locust on this file: see `run_locust`.

Locust has patched the standard library by now, so each thread here is a greenlet."""

# Locust's event hooks have no annotations.
# mypy: allow-untyped-calls, allow-untyped-decorators

import os
import select
import sys
import time
from pathlib import Path
from threading import Thread, Timer
from typing import Any

from locust import User, events, task
from locust.env import Environment

from loadtest.client.endpoint import Endpoint
from loadtest.harness.options import API_KEY_VARIABLE
from loadtest.ttft.locust_runner import ORDERS_FILE, OUT_OF_TIME, Orders
from loadtest.ttft.samples import Sample
from loadtest.ttft.schedule import Schedule

orders = Orders.model_validate_json(Path(ORDERS_FILE).read_bytes())
endpoint = Endpoint(orders.target.model_copy(update={"api_key": os.environ[API_KEY_VARIABLE]}))


class SchemaUser(User):
    """Streams the plan's next request, of whichever mix, as soon as its last one has ended."""

    schedule: Schedule

    @task
    def stream(self) -> None:
        if not self.schedule.run_next():
            if self.schedule.idle:
                Thread(target=finish, args=[self.environment]).start()  # It stops this user too.
            time.sleep(orders.plan.max_seconds)


def record(sample: Sample) -> None:
    print(sample.model_dump_json(), flush=True)
    timings = {"TTFT": sample.ttft, "first argument": sample.first_argument, "total": sample.total}
    for kind, seconds in timings.items():
        fault = sample.fault if kind == "total" else None
        if seconds is not None or fault:
            events.request.fire(
                request_type=kind,
                name=f"{sample.scenario.full_name}, {sample.mix}",
                response_time=None if seconds is None else seconds * 1000,
                response_length=len(sample.text),
                exception=fault,
            )


def finish(environment: Environment, status: int = 0) -> None:
    """With a web page, Locust stays up, so that its charts can be read."""
    assert environment.runner
    environment.process_exit_code = status
    (environment.runner.stop if environment.web_ui else environment.runner.quit)()


@events.init.add_listener
def end_with_the_parent(**_: Any) -> None:
    def wait() -> None:
        # Our standard input is a pipe that closes however the parent dies.
        select.select([sys.stdin], [], [])
        os._exit(1)

    Thread(target=wait, daemon=True).start()


@events.test_start.add_listener
def begin(environment: Environment, **_: Any) -> None:
    SchemaUser.schedule = Schedule(orders.plan, endpoint, record)
    deadline = Timer(orders.plan.max_seconds, finish, [environment, OUT_OF_TIME])
    deadline.start()
    events.test_stop.add_listener(lambda **_: deadline.cancel())


@events.user_error.add_listener
def give_up(exception: BaseException, **_: Any) -> None:
    """Locust would carry on, but a fault here is ours, and would leave a hole in the figures."""
    print(repr(exception), file=sys.stderr, flush=True)
    os._exit(1)
