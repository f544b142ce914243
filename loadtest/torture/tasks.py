"""Tasks, and how they are read from JSON Lines."""

import gzip
import zlib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator
from pydantic_core import from_json

from loadtest.cases import Case
from loadtest.errors import BenchError, first_fault
from loadtest.torture.toys import TOYS, State

BUILT_IN_TASKS = Path(__file__).with_name("tasks.jsonl")


class Goal(BaseModel, extra="forbid"):
    """The entries that the end state must hold. A file that is None must be gone."""

    files: dict[str, str | None] = {}
    balances: dict[str, int] = {}
    lights: dict[str, int] = {}
    tickets: dict[str, list[str]] = {}

    def is_met(self, state: State) -> bool:
        return all(
            _plain(getattr(state, part).get(name)) == _plain(value)
            for part, entries in self
            for name, value in entries.items()
        )


def _known_toy(name: str) -> str:
    if name not in TOYS:
        raise ValueError(f"no toy tool is named {name!r}; use {', '.join(TOYS)}")
    return name


class ToyTask(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    id: str
    prompt: str
    tools: list[Annotated[str, AfterValidator(_known_toy)]] = Field(min_length=1)
    state: State = State()
    goal: Goal

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.goal.is_met(self.state):
            raise ValueError("the goal holds from the start; name something that must change")
        return self


Task = ToyTask | Case


def read_tasks(path: Path = BUILT_IN_TASKS, limit: int | None = None) -> list[Task]:
    """The first `limit` tasks. A labelled case in which no call is right is not a task."""
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()]
    except UnicodeDecodeError:
        raise BenchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    tasks: dict[str, Task] = {}
    for number, line in lines:
        if len(tasks) == limit:
            break
        task = _parse(line, f"{path}, line {number}")
        if task.id in tasks:
            raise BenchError(f"{path}, line {number}: the id {task.id!r} is used twice")
        if isinstance(task, ToyTask) or task.expected:
            tasks[task.id] = task
    if not tasks:
        raise BenchError(f"{path} holds no task with a goal or an expected call")
    return list(tasks.values())


def _parse(line: str, place: str) -> Task:
    try:
        fields = from_json(line.strip())
        labelled = isinstance(fields, dict) and "expected" in fields
        return Case.model_validate(fields) if labelled else ToyTask.model_validate(fields)
    except ValidationError as error:
        raise BenchError(f"{place}: {first_fault(error)}") from None
    except ValueError as error:
        raise BenchError(f"{place} is not JSON: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip().casefold()
    return sorted(value) if isinstance(value, list) else value
