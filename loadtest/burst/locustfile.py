"""A burst of streamed tool calls, each judged against its schema.

locust -f loadtest/burst/locustfile.py --headless -H http://127.0.0.1:8000 --burst-users 64
"""

# Locust's event hooks have no annotations.
# mypy: allow-untyped-calls, allow-untyped-decorators

import itertools
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from functools import cache
from pathlib import Path
from typing import Any

from locust import LoadTestShape, User, events, task
from locust.env import Environment

from loadtest.burst.load_shape import LoadShape, total
from loadtest.client.endpoint import STREAMED, Endpoint, Target
from loadtest.errors import BenchError
from loadtest.grading.cases import BUILT_IN_CASES, Case, read_cases
from loadtest.grading.outcome import reply_fault
from loadtest.harness.options import API_KEY_VARIABLE


@events.init_command_line_parser.add_listener
def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("Burst").add_argument
    add("--model", help="By default, the server's first.")
    add("--cases", default=str(BUILT_IN_CASES), help="As `callseal bench accuracy` takes.")
    add("--max-tokens", type=int, default=32)
    add("--quiet-users", type=int, default=1)
    add("--quiet-seconds", type=float, default=30, help="Before the burst, and after it.")
    add("--burst-users", type=int, default=64)
    add("--burst-seconds", type=float, default=120)
    add("--expect-replicas", type=int, help="Wait for this many in the burst, and for the return.")
    add("--patience", type=float, default=1200, help="Seconds that each such wait may take.")


class Run:
    def __init__(self, options: Namespace) -> None:
        key = os.environ.get(API_KEY_VARIABLE)
        self.options = options
        self.endpoint = Endpoint(Target(url=options.host or "", model=options.model, api_key=key))
        self.shape = LoadShape(
            options.quiet_seconds, options.burst_seconds, options.expect_replicas, options.patience
        )
        cases = read_cases(Path(options.cases))
        # Each schema is seen once beforehand, so that a later compile is one too many.
        for case in cases:
            self.endpoint.warm(case.tools)
            if fault := self.call(case)[1]:
                raise BenchError(f"the case {case.id!r} fails without any load: {fault}")
        self.turns = itertools.cycle(cases)

    def call(self, case: Case) -> tuple[float, str | None]:
        asked = {"messages": case.messages, "tools": case.tools, "tool_choice": "required"}
        limits = {"max_tokens": self.options.max_tokens} | self.endpoint.hard_limit
        reply = self.endpoint.chat(asked | STREAMED | limits)
        return reply.seconds, reply_fault(reply, case.tools, needs_call=True)


@cache
def run_of(environment: Environment) -> Run:
    assert environment.parsed_options
    return Run(environment.parsed_options)


@events.init.add_listener
def prepare(environment: Environment, **_: Any) -> None:
    logging.getLogger("httpx").setLevel(logging.WARNING)  # Or Locust logs a line for each request.
    # A user that is told to stop first finishes its stream, which is judged like any other.
    environment.stop_timeout = environment.stop_timeout or 600
    try:
        run_of(environment)
    except BenchError as error:
        sys.exit(f"burst: {error}")


class Agent(User):
    @task
    def call_a_tool(self) -> None:
        run = run_of(self.environment)
        phase = run.shape.phase
        seconds, fault = run.call(next(run.turns))
        events.request.fire(
            request_type="call",
            name=phase,
            response_time=seconds * 1000,
            response_length=0,
            exception=fault,
        )


class Burst(LoadTestShape):
    def tick(self) -> tuple[int, float] | None:
        assert self.runner
        run = run_of(self.runner.environment)
        metrics = run.endpoint.metrics()
        phase = run.shape.advance(
            self.get_run_time(),
            total(metrics, "callseal_replicas", run.endpoint.model),
            total(metrics, "callseal_grammar_compiles_total"),
        )
        if phase == "over":
            return None
        users = run.options.burst_users if phase == "burst" else run.options.quiet_users
        return users, run.options.burst_users


@events.quitting.add_listener
def conclude(environment: Environment, **_: Any) -> None:
    shape, requests = run_of(environment).shape, environment.stats.total
    changes = ", ".join(f"{count} at {seconds:.0f} s" for seconds, count in shape.replicas)
    print(f"Requests: {requests.num_requests}, of which {requests.num_failures} failed")
    print(f"Replicas: {changes or 'not reported'}")
    print(f"New compiles: {'not reported' if shape.compiles is None else shape.compiles}")
    for fault in shape.faults:
        print(f"Gave up with {fault}")
    if shape.faults or shape.compiles:
        environment.process_exit_code = 1
