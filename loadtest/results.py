"""What every benchmark's JSON file holds, and how it is read back."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from loadtest.errors import BenchError, first_fault


class Run(BaseModel):
    """One benchmark against one server."""

    format_version: Literal[1] = 1
    benchmark: str
    label: str
    url: str
    model: str
    started: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    stopped_early: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
        except OSError as error:
            raise BenchError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError as error:
            name = cls.model_fields["benchmark"].default
            raise BenchError(
                f"{path} is not the JSON of `callseal bench {name}`: {first_fault(error)}"
            ) from None

    def check_finished(self) -> None:
        if self.stopped_early:
            raise BenchError(f"stopped early: {self.stopped_early}")

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


def check_writable(*paths: Path | None) -> None:
    """Fail before a long run rather than after it."""
    for path in filter(None, paths):
        if path.is_dir():
            raise BenchError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise BenchError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise BenchError(f"cannot write {path}: permission denied")
