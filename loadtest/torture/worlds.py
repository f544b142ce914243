"""Carries out an attempt's calls, and says when its task is done."""

import json
from typing import Protocol

from loadtest.cases import Case
from loadtest.reply import Call, Json
from loadtest.scoring import are_among
from loadtest.torture.tasks import Task, ToyTask
from loadtest.torture.toys import TOYS, ToolFailure


class World(Protocol):
    opening: list[Json]
    tools: list[Json]

    def run(self, call: Call) -> object:
        """The result of a valid call. Raises ToolFailure."""

    def is_done(self) -> bool: ...

    def side_effects(self) -> list[str]:
        """What has changed that the task did not ask for."""


def world_of(task: Task) -> World:
    return _ToyWorld(task) if isinstance(task, ToyTask) else _LabelledWorld(task)


class _ToyWorld:
    def __init__(self, task: ToyTask) -> None:
        self.opening: list[Json] = [{"role": "user", "content": task.prompt}]
        self.tools = [TOYS[name].definition for name in dict.fromkeys(task.tools)]
        self._task = task
        self._state = task.state.model_copy(deep=True)

    def run(self, call: Call) -> object:
        return TOYS[call.name].run(self._state, **json.loads(call.arguments))

    def is_done(self) -> bool:
        return self._task.goal.is_met(self._state)

    def side_effects(self) -> list[str]:
        before, goal = dict(self._task.state), dict(self._task.goal)
        return [
            f"{part}: {name}"
            for part, now in self._state
            for name in before[part] | now
            if name not in goal[part] and now.get(name) != before[part].get(name)
        ]


class _LabelledWorld:
    """The user's own tools: a call succeeds if it is one of those expected."""

    def __init__(self, case: Case) -> None:
        self.opening = case.messages
        self.tools = case.tools
        self._expected = case.expected
        self._made: list[Call] = []

    def run(self, call: Call) -> object:
        if not are_among([*self._made, call], self._expected):
            raise ToolFailure("this call was not asked for, or was already made")
        self._made.append(call)
        return {"ok": True}

    def is_done(self) -> bool:
        return len(self._made) == len(self._expected)

    def side_effects(self) -> list[str]:
        return []
