"""Labelled requests: messages, tools, and the calls that are right."""

import gzip
import zlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from loadtest.errors import BenchError, first_fault
from loadtest.reply import Json
from loadtest.validity import check_tool

BUILT_IN_CASES = Path(__file__).with_name("cases.jsonl")

Accepted = dict[str, list[Any]]
"""For each argument, the values that are right."""

ExpectedCall = Annotated[dict[str, Accepted], Field(min_length=1, max_length=1)]


class Case(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    messages: list[Json] = Field(min_length=1)
    tools: list[Annotated[Json, AfterValidator(check_tool)]] = Field(min_length=1)
    expected: list[ExpectedCall]


def read_cases(path: Path, limit: int | None = None) -> list[Case]:
    """The first `limit` cases of a JSON Lines file, which may be gzipped."""
    opener = gzip.open if path.suffix == ".gz" else open
    cases: dict[str, Case] = {}
    try:
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if len(cases) == limit:
                    break
                if line.strip():
                    case = _parse(line, f"{path}, line {number}")
                    if case.id in cases:
                        raise BenchError(f"{path}, line {number}: the id {case.id!r} is used twice")
                    cases[case.id] = case
    except UnicodeDecodeError:
        raise BenchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    if not cases:
        raise BenchError(f"{path} holds no case")
    return list(cases.values())


def _parse(line: str, place: str) -> Case:
    try:
        return Case.model_validate_json(line.strip())
    except ValidationError as error:
        raise BenchError(f"{place}: {first_fault(error)}") from None
