"""Sets of schemas, each with instances labelled valid or invalid."""

import json
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from loadtest.errors import BenchError, first_fault
from loadtest.jsonl import read_lines


class SchemaCase(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    document: Any = Field(alias="schema")
    valid: list[Any] = []
    invalid: list[Any] = []


def read_set(path: Path, limit: int | None) -> list[str]:
    """The file's lines, checked. They stay text, which the garbage collector need not walk."""
    lines = list(islice(read_lines(path), limit))
    for number, line in lines:
        try:
            parse_case(line)
        except ValidationError as error:
            raise BenchError(f"{path}, line {number}: {first_fault(error)}") from None
        except (ValueError, RecursionError) as error:
            raise BenchError(f"{path}, line {number}: not JSON ({error})") from None
    if not lines:
        raise BenchError(f"{path} holds no schema")
    return [line for _, line in lines]


def parse_case(line: str) -> SchemaCase:
    return SchemaCase.model_validate(json.loads(line))
