"""Runs every task's agent loop against one server."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

from loadtest.command import measuring, stop_if_failing
from loadtest.endpoint import Endpoint, Target
from loadtest.torture.agent import Agent
from loadtest.torture.records import Attempt, Fate, Settings, TortureRun
from loadtest.torture.tasks import Task

_DEAD_ATTEMPTS_IN_A_ROW = 3


def torture(
    target: Target, tasks: Sequence[Task], settings: Settings, label: str = "torture"
) -> TortureRun:
    """Call this from the main thread. An interrupted run keeps the attempts that had ended."""
    endpoint = Endpoint(target)
    run = TortureRun(
        label=label, url=endpoint.url, model=endpoint.model, settings=settings, attempts=[]
    )
    agents = [Agent(endpoint, t, n, settings) for n in range(settings.repeats) for t in tasks]
    with endpoint, measuring(run) as progress, ThreadPool(settings.concurrency) as pool:
        bar = progress.add_task("tasks", total=len(agents))
        errors: list[str | None] = []
        for attempt in pool.imap_unordered(Agent.attempt, agents):
            run.attempts.append(attempt)
            progress.advance(bar)
            errors.append(attempt.turns[-1].acts[0].detail if got_no_reply(attempt) else None)
            stop_if_failing(errors, len(agents), _DEAD_ATTEMPTS_IN_A_ROW)
    order = {task.id: place for place, task in enumerate(tasks)}
    run.attempts.sort(key=lambda attempt: (attempt.repeat, order[attempt.task]))
    return run


def got_no_reply(attempt: Attempt) -> bool:
    return all(turn.fate == Fate.ERROR for turn in attempt.turns)
