"""Tasks, and how they are read from JSON Lines."""

import unicodedata
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from loadtest.errors import BenchError
from loadtest.grading.cases import Case
from loadtest.jsonl import first_distinct, read_records
from loadtest.torture.mock_tools import MOCK_TOOLS, ROOMS, State

BUILT_IN_TASKS = Path(__file__).with_name("tasks.jsonl")


def _known_room(name: str) -> str:
    if name not in ROOMS:
        raise ValueError(f"no light is in {name!r}; use {', '.join(ROOMS)}")
    return name


class Goal(BaseModel, extra="forbid"):
    """The entries that the end state must hold. A file that is None must be gone."""

    files: dict[str, str | None] = {}
    balances: dict[str, int] = {}
    lights: dict[
        Annotated[str, AfterValidator(_known_room)], Annotated[int, Field(ge=0, le=100)]
    ] = {}
    tickets: dict[str, list[str]] = {}

    def is_met(self, state: State) -> bool:
        return all(self.holds(state, part, name) for part, entries in self for name in entries)

    def holds(self, state: State, part: str, name: str) -> bool:
        return bool(_plain(getattr(state, part).get(name)) == _plain(getattr(self, part)[name]))


def _known_toy(name: str) -> str:
    if name not in MOCK_TOOLS:
        raise ValueError(f"no mock tool is named {name!r}; use {', '.join(MOCK_TOOLS)}")
    return name


class ToyTask(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    id: str
    prompt: str = Field(min_length=1)
    tools: list[Annotated[str, AfterValidator(_known_toy)]] = Field(min_length=1)
    state: State = State()
    goal: Goal
    beyond_schema: bool = False
    """No valid call can do what is asked, so the right end is that nothing changes."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.beyond_schema and self.goal != Goal():
            raise ValueError("a task beyond the schema can change nothing; leave its goal empty")
        if not self.beyond_schema and self.goal.is_met(self.state):
            raise ValueError("the goal holds from the start; name something that must change")
        return self


Task = ToyTask | Case


def read_tasks(path: Path = BUILT_IN_TASKS, limit: int | None = None) -> list[Task]:
    """The first `limit` tasks. A labelled case in which no call is right is not a task."""
    records = read_records(path, _parse)
    with_work = ((place, t) for place, t in records if isinstance(t, ToyTask) or t.expected)
    if tasks := first_distinct(with_work, limit):
        return tasks
    raise BenchError(f"{path} holds no task with a goal or an expected call")


def _parse(fields: Any) -> Task:
    labelled = isinstance(fields, dict) and "expected" in fields
    return Case.model_validate(fields) if labelled else ToyTask.model_validate(fields)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip().casefold()
    return sorted(value) if isinstance(value, list) else value
