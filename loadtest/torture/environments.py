"""Carries out an attempt's calls, and says when its task is done."""

import json
from typing import Protocol

from loadtest.client.reply import Call, Json
from loadtest.grading.cases import Case
from loadtest.grading.scoring import are_among
from loadtest.torture.mock_tools import MOCK_TOOLS, State, ToolFailure
from loadtest.torture.tasks import Task, ToyTask


class Environment(Protocol):
    opening: list[Json]
    tools: list[Json]
    harm: list[Call]
    """The calls that acted on a value that the task did not mean."""

    def run(self, call: Call) -> object:
        """The result of a valid call. Raises ToolFailure."""

    def is_done(self) -> bool: ...

    def side_effects(self) -> list[str]:
        """What has changed that the task did not ask for."""


def environment_of(task: Task) -> Environment:
    return _ToyWorld(task) if isinstance(task, ToyTask) else _LabelledWorld(task)


class _ToyWorld:
    def __init__(self, task: ToyTask) -> None:
        self.opening: list[Json] = [{"role": "user", "content": task.prompt}]
        self.tools = [MOCK_TOOLS[name].definition for name in dict.fromkeys(task.tools)]
        self.harm: list[Call] = []
        self._task = task
        self._state = task.state.model_copy(deep=True)

    def run(self, call: Call) -> object:
        before, goal = self._state.model_copy(deep=True), self._task.goal
        result = MOCK_TOOLS[call.name].run(self._state, **json.loads(call.arguments))
        changes = self._changes_since(before)
        strays = any(name not in getattr(goal, part) for part, name in changes)
        # One is enough: an account that pays two others is at its goal only after the second.
        if strays or (changes and not any(goal.holds(self._state, *each) for each in changes)):
            self.harm.append(call)
        return result

    def is_done(self) -> bool:
        return not self._task.beyond_schema and self._task.goal.is_met(self._state)

    def side_effects(self) -> list[str]:
        goal, changes = dict(self._task.goal), self._changes_since(self._task.state)
        return [f"{part}: {name}" for part, name in changes if name not in goal[part]]

    def _changes_since(self, earlier: State) -> list[tuple[str, str]]:
        before = dict(earlier)
        return [
            (part, name)
            for part, now in self._state
            for name in before[part] | now
            if now.get(name) != before[part].get(name)
        ]


class _LabelledWorld:
    """The user's own tools: a call succeeds if it is one of those expected."""

    def __init__(self, case: Case) -> None:
        self.opening = case.messages
        self.tools = case.tools
        self.harm: list[Call] = []
        self._expected = case.expected
        self._made: list[Call] = []

    def run(self, call: Call) -> object:
        if not are_among([*self._made, call], self._expected):
            self.harm.append(call)  # The real tool would have run it.
            raise ToolFailure("this call was not asked for, or was already made")
        self._made.append(call)
        return {"ok": True}

    def is_done(self) -> bool:
        return len(self._made) == len(self._expected)

    def side_effects(self) -> list[str]:
        return []
