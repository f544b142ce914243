"""What every benchmark's JSON file holds, and how it is read back."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from loadtest.client.endpoint import Endpoint
from loadtest.errors import BenchError, first_fault
from loadtest.harness.settings import Settings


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
    def on(cls, endpoint: Endpoint, label: str, **fields: Any) -> Self:
        return cls(label=label, url=endpoint.url, model=endpoint.model, **fields)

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

    @property
    def has_answers(self) -> bool:
        return True

    @property
    def conditions(self) -> dict[str, Any]:
        """What two runs must share for their figures to be comparable."""
        return dict(getattr(self, "settings", ()))

    @property
    def case_keys(self) -> set[str]:
        return set()

    def differences(self, other: Self) -> str:
        """What `other` sets otherwise, in words; empty if nothing."""
        ours, theirs = self.conditions, other.conditions
        return ", ".join(f"{n} {theirs[n]}, not {ours[n]}" for n in ours if ours[n] != theirs[n])

    def mismatches(self, *others: Self) -> Iterator[str]:
        for other in others:
            if differences := self.differences(other):
                yield f"{other.label} ran with other settings than {self.label}: {differences}"
            if self.case_keys != other.case_keys:
                shared = f"only {len(self.case_keys & other.case_keys)} can be paired"
                yield f"{other.label} ran other cases than {self.label}; {shared}"

    def check_finished(self) -> None:
        if self.stopped_early:
            raise BenchError(f"stopped early: {self.stopped_early}")

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


class CasesRun(Run):
    """A run of labelled cases."""

    settings: Settings
    planned: int = 0
    """How many cases were to be sent."""
    skipped: int = 0
    """How many were left out, because no call is right in them."""
