"""Labelled requests: messages, tools, and the calls that are right."""

import gzip
import hashlib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from loadtest.errors import BenchError, first_fault
from loadtest.reply import Json, check_sendable
from loadtest.validity import check_tool

BUILT_IN_CASES = Path(__file__).with_name("cases.jsonl")

Accepted = dict[str, list[Any]]
"""For each argument, the values that are right."""

ExpectedCall = Annotated[dict[str, Accepted], Field(min_length=1, max_length=1)]

_Sendable = Annotated[Json, AfterValidator(check_sendable)]


class Case(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    messages: list[_Sendable] = Field(min_length=1)
    tools: list[Annotated[_Sendable, AfterValidator(check_tool)]] = Field(min_length=1)
    expected: list[ExpectedCall]

    @property
    def digest(self) -> str:
        """Tells whether two runs sent the same case, whatever its file was called."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


CaseFiles = dict[str, list[Case]]
"""Cases, under a short name for each one's file."""


def read_case_files(paths: Sequence[Path], limit: int | None = None) -> CaseFiles:
    """The first `limit` cases of each file, or of the built-in set if there is none."""
    if not paths:
        return {"built-in": read_cases(BUILT_IN_CASES, limit)}
    names = [path.name.removesuffix(".gz").removesuffix(".jsonl") for path in paths]
    files: CaseFiles = {}
    homes: dict[str, Path] = {}
    for name, path in zip(names, paths, strict=True):
        cases = read_cases(path, limit)
        for case in cases:
            if home := homes.get(case.digest):
                raise BenchError(f"{path}: the case {case.id!r} is also in {home}; give it once")
            homes[case.digest] = path
        files[name if names.count(name) == 1 else str(path)] = cases
    return files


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
