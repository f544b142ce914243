"""The CPU time of a short call in each of a server's processes on this machine, Ray's too.

python -m loadtest.speed.process_cpu --url http://127.0.0.1:8000
"""

import statistics
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice

import psutil
import typer
from rich.progress import Progress

from loadtest.errors import BenchError
from loadtest.harness.command import Server, benchmark
from loadtest.harness.options import Concurrency
from loadtest.reciter.cases import Recitation, recitations
from loadtest.speed.driver import Driver
from loadtest.speed.recital import Recital, check_answered
from loadtest.speed.settings import Kind

_ROUNDS, _CALLS = 3, 384
_ROLES = {
    **dict.fromkeys(("ProxyActor", "HAProxy", "bin/haproxy"), "proxy"),
    ":Ingress": "ingress",
    ":Replica": "replica",
    "VLLM::": "engine",
    **dict.fromkeys(("ray::", "/site-packages/ray/"), "rest of Ray"),
}


def cpu_by_role() -> Counter[str]:
    """In milliseconds. Ray and vLLM put what a process does in its title."""
    used: Counter[str] = Counter()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            if role := next((role for mark, role in _ROLES.items() if mark in title), None):
                used[role] += round(1000 * sum(process.cpu_times()[:2]))
    return used


def _round(recital: Recital, cases: list[Recitation], clients: int) -> Counter[str]:
    before = cpu_by_role()
    check_answered(recital.ask(list(islice(cycle(cases), _CALLS)), clients)[0])
    return cpu_by_role() - before


@benchmark()
def process_cpu(server: Server, concurrency: Concurrency = 32) -> None:
    """Serve the reciting model, and run no other Ray on the machine."""
    cases = [case for case in recitations() if case.kind == Kind.SHORT]
    with server.connect() as endpoint:
        recital = Recital(Driver(endpoint, Progress(disable=True), "process_cpu"))
        recital.warm_up(cases, concurrency)
        rounds = [_round(recital, cases, concurrency) for _ in range(_ROUNDS)]
    if not rounds[0]["replica"]:
        raise BenchError("no replica runs on this machine; run this beside the server")
    for role in dict.fromkeys(_ROLES.values()):
        print(f"{role}: {statistics.median(each[role] for each in rounds) / _CALLS:.1f} ms a call")


if __name__ == "__main__":
    typer.run(process_cpu)
