"""Reads and writes JSON Lines, plain or gzipped."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from loadtest.errors import BenchError, first_fault


class _Named(Protocol):
    @property
    def id(self) -> str: ...


Record = TypeVar("Record")
Named = TypeVar("Named", bound=_Named)


def read_records(path: Path, parse: Callable[[Any], Record]) -> Iterator[tuple[str, Record]]:
    """Each line's place, for messages, and what `parse` makes of its JSON."""
    for number, line in read_lines(path):
        place = f"{path}, line {number}"
        try:
            fields = from_json(line)
        except ValueError as error:
            reason = str(error).replace("line 1 column", "column")
            raise BenchError(
                f"{place}: Invalid JSON: {reason}; give one whole object on each line, and no more"
            ) from None
        try:
            yield place, parse(fields)
        except ValidationError as error:
            raise BenchError(f"{place}: {first_fault(error)}") from None


def read_distinct(path: Path, parse: Callable[[Any], Named], limit: int | None) -> list[Named]:
    if found := first_distinct(read_records(path, parse), limit):
        return found
    raise BenchError(f"{path} holds no case")


def first_distinct(records: Iterable[tuple[str, Named]], limit: int | None) -> list[Named]:
    """The first `limit` records, which must differ in their ids."""
    found: dict[str, Named] = {}
    for place, record in islice(records, limit):
        if record.id in found:
            raise BenchError(f"{place}: the id {record.id!r} is used twice")
        found[record.id] = record
    return list(found.values())


def write_records(path: Path, records: Iterable[BaseModel]) -> None:
    with _opener(path)(path, "wt", encoding="utf-8") as file:
        file.writelines(record.model_dump_json() + "\n" for record in records)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    try:
        with _opener(path)(path, "rt", encoding="utf-8-sig") as file:
            yield from ((n, line.strip()) for n, line in enumerate(file, 1) if line.strip())
    except UnicodeDecodeError:
        raise BenchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def _opener(path: Path) -> Callable[..., Any]:
    return gzip.open if path.suffix == ".gz" else open
