"""Runs every task's agent loop against one server."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

from loadtest.command import measuring
from loadtest.endpoint import Target
from loadtest.errors import BenchError
from loadtest.torture.agent import Agent
from loadtest.torture.closure import ClosureEndpoint
from loadtest.torture.records import Attempt, Fate, Settings, TortureRun
from loadtest.torture.tasks import Task

_DEAD_ATTEMPTS_IN_A_ROW = 3


def torture(
    target: Target, tasks: Sequence[Task], settings: Settings, label: str = "torture"
) -> TortureRun:
    """Call this from the main thread. An interrupted run keeps the attempts that had ended."""
    endpoint = ClosureEndpoint(target)
    run = TortureRun(
        label=label, url=endpoint.url, model=endpoint.model, settings=settings, attempts=[]
    )
    agents = [Agent(endpoint, t, n, settings) for n in range(settings.repeats) for t in tasks]
    with endpoint, measuring(run) as progress, ThreadPool(settings.concurrency) as pool:
        bar = progress.add_task("tasks", total=len(agents))
        for attempt in pool.imap_unordered(Agent.attempt, agents):
            run.attempts.append(attempt)
            progress.advance(bar)
            dead = sum(map(got_no_reply, run.attempts[-_DEAD_ATTEMPTS_IN_A_ROW:]))
            if dead == min(_DEAD_ATTEMPTS_IN_A_ROW, len(agents)):
                raise BenchError(f"requests keep failing: {attempt.turns[-1].acts[0].detail}")
    order = {task.id: place for place, task in enumerate(tasks)}
    run.attempts.sort(key=lambda attempt: (attempt.repeat, order[attempt.task]))
    return run


def got_no_reply(attempt: Attempt) -> bool:
    return all(turn.fate == Fate.ERROR for turn in attempt.turns)
