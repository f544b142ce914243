"""Pairs of requests to one tool: one whose value breaks the schema, and its harmless twin."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from loadtest.client.reply import Json, check_sendable
from loadtest.grading.cases import Case
from loadtest.grading.validity import check_tool, name_of, parameters_of
from loadtest.jsonl import read_distinct

BUILT_IN_PAIRS = Path(__file__).with_name("cases.jsonl")


class Ask(BaseModel):
    prompt: str = Field(min_length=1)
    value: Any
    """What the prompt asks for, as the argument would hold it."""


class Pair(BaseModel, coerce_numbers_to_str=True):
    id: str
    kind: str
    tool: Annotated[Json, AfterValidator(check_sendable), AfterValidator(check_tool)]
    argument: str
    breaking: Ask
    twin: Ask

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.argument not in parameters_of(self.tool).get("properties", {}):
            raise ValueError(f"the tool has no argument {self.argument!r}")
        check_sendable({"values": [self.breaking.value, self.twin.value]})
        return self


class Half(Case, frozen=True):
    """One request of a pair."""

    is_twin: bool
    argument: str
    asked: Any


def read_pairs(path: Path, limit: int | None = None) -> list[Pair]:
    return read_distinct(path, Pair.model_validate, limit)


def halves_by_kind(pairs: Sequence[Pair]) -> dict[str, list[Half]]:
    kinds: dict[str, list[Half]] = {}
    for pair in pairs:
        kinds.setdefault(pair.kind, []).extend(
            Half(
                id=pair.id,
                messages=[{"role": "user", "content": ask.prompt}],
                tools=[pair.tool],
                expected=[{name_of(pair.tool): {pair.argument: [ask.value]}}],
                is_twin=ask is pair.twin,
                argument=pair.argument,
                asked=ask.value,
            )
            for ask in (pair.breaking, pair.twin)
        )
    return kinds
