"""Labelled requests: messages, tools, and the calls that are right."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from loadtest.client.reply import Json, check_sendable
from loadtest.errors import BenchError
from loadtest.grading.validity import check_tool
from loadtest.jsonl import read_distinct

BUILT_IN_CASES = Path(__file__).with_name("cases.jsonl")

Accepted = dict[str, list[Any]]
"""For each argument, the values that are right."""

ExpectedCall = Annotated[dict[str, Accepted], Field(min_length=1, max_length=1)]

_Sendable = Annotated[Json, AfterValidator(check_sendable)]


class Case(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    messages: list[_Sendable] = Field(min_length=1)
    tools: list[Annotated[_Sendable, AfterValidator(check_tool)]] = Field(min_length=1)
    expected: list[Annotated[ExpectedCall, AfterValidator(check_sendable)]]

    @property
    def digest(self) -> str:
        """Tells whether two runs sent the same case, whatever its file was called."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


CaseFiles = dict[str, list[Case]]
"""Cases, under a short name for each one's file."""

SomeCase = TypeVar("SomeCase", bound=Case)


def read_case_files(paths: Sequence[Path] | None, limit: int | None) -> CaseFiles:
    """The first `limit` cases of each file, or of the built-in set if there is none."""
    if not paths:
        return {"built-in": read_cases(BUILT_IN_CASES, limit)}
    return read_files(paths, limit, Case.model_validate)


def read_files(
    paths: Sequence[Path], limit: int | None, parse: Callable[[Any], SomeCase]
) -> dict[str, list[SomeCase]]:
    """The first `limit` cases of each file, as `parse` reads them. None may come twice."""
    names = [path.name.removesuffix(".gz").removesuffix(".jsonl") for path in paths]
    files: dict[str, list[SomeCase]] = {}
    homes: dict[str, Path] = {}
    for name, path in zip(names, paths, strict=True):
        cases = read_distinct(path, parse, limit)
        for case in cases:
            if home := homes.get(case.digest):
                raise BenchError(f"{path}: the case {case.id!r} is also in {home}; give it once")
            homes[case.digest] = path
        files[name if names.count(name) == 1 else str(path)] = cases
    return files


def read_cases(path: Path, limit: int | None = None) -> list[Case]:
    """The first `limit` cases of a JSON Lines file, which may be gzipped."""
    return read_distinct(path, Case.model_validate, limit)


def all_cases(files: Mapping[str, Sequence[SomeCase]]) -> list[SomeCase]:
    return [case for cases in files.values() for case in cases]


def with_calls(files: CaseFiles) -> CaseFiles:
    kept = {name: [case for case in cases if case.expected] for name, cases in files.items()}
    if not any(kept.values()):
        raise BenchError("no call is right in any of these cases; give some that expect a call")
    return kept
