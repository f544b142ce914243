"""Labelled decisions, and the JSON Lines file that holds them."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, field_validator, model_validator

from loadtest.errors import BenchError
from loadtest.jsonl import read_records
from serve.request import DecisionKind

KINDS: tuple[DecisionKind, ...] = get_args(DecisionKind)

_ROUNDING = 1e-3
_FAR_FROM_OVERFLOW = -1e100


def same_value(one: Any, other: Any) -> bool:
    """Python takes true for 1, and JSON does not."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


class Option(BaseModel, frozen=True):
    value: Any
    logprob: float

    @field_validator("logprob")
    @classmethod
    def _is_a_logarithm(cls, logprob: float) -> float:
        if not _FAR_FROM_OVERFLOW < logprob <= _ROUNDING:
            raise ValueError(f"{logprob} is not the natural logarithm of a probability above 0")
        return logprob


class Record(BaseModel, frozen=True):
    """One entry of a reply's `choice_logprobs`. Posteriors are computed from the logprobs."""

    kind: DecisionKind
    call: int | None = None
    pointer: str | None = None
    chosen: Any = None
    probed_mass: float | None = None
    options: list[Option]
    unscored: list[Any] = Field(default_factory=list)
    temperature: Annotated[float, Field(ge=1e-100, allow_inf_nan=False)] = 1.0
    """What the server divided the logprobs by, for the posteriors that it served."""

    @property
    def values(self) -> list[Any]:
        return [*(option.value for option in self.options), *self.unscored]

    def position(self, value: Any) -> int | None:
        """Among the scored options."""
        return next((i for i, o in enumerate(self.options) if same_value(o.value, value)), None)

    @property
    def top(self) -> int:
        """The most probable option. A tie goes to the chosen one, or else to the first."""
        chosen = self.position(self.chosen)
        return max(range(len(self.options)), key=lambda i: (self.options[i].logprob, i == chosen))

    @model_validator(mode="after")
    def _options_differ(self) -> Self:
        seen = set()
        for value in self.values:
            if (text := json.dumps(value, sort_keys=True)) in seen:
                raise ValueError(f"the option {text} is listed twice; list it once")
            seen.add(text)
        return self


class Decision(Record, frozen=True, coerce_numbers_to_str=True):
    format_version: Literal[1] = 1
    label: Any
    """The value that is right."""
    case: str | None = None
    """Decisions that share a case are not independent of each other."""
    model: str | None = None

    @property
    def labelled(self) -> int | None:
        """The label's position. None if it is unscored or is no option."""
        return self.position(self.label)

    @model_validator(mode="after")
    def _has_a_label(self) -> Self:
        if self.label in (None, "") and self.label not in self.values:
            raise ValueError("the label is empty; fill it in, or remove the line")
        return self


def read_decisions(path: Path) -> list[Decision]:
    if decisions := [decision for _, decision in read_records(path, Decision.model_validate)]:
        return decisions
    raise BenchError(f"{path} holds no decision")
