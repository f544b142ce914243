"""The note that a folder of rounded weights carries, so that no report takes it for a kernel."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

_FILE = "rounding.json"


class Recipe(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    source: str
    bits: int
    group_size: int
    tensors: int
    """How many were rounded."""
    relative_error: float
    """The norm of the change to those tensors, over their own norm."""

    @classmethod
    def in_folder(cls, folder: Path) -> Self | None:
        try:
            return cls.model_validate_json((folder / _FILE).read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def __str__(self) -> str:
        return f"rounded to int{self.bits} in groups of {self.group_size}"
