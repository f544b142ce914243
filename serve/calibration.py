"""The temperatures that `callseal bench calibrate` fitted, and the file that holds them."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError

from serve.errors import StartupError
from serve.request import DecisionKind

FORMAT_VERSION = 1

Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]

_WAY_OUT = "write one with `callseal bench calibrate --save-calibration FILE`"


class Calibration(BaseModel, frozen=True):
    temperatures: dict[DecisionKind, Temperature] = Field(default_factory=dict)
    model: str | None = None
    """The served name of the model that they were fitted on, if it is known."""

    def temperature(self, kind: DecisionKind) -> float:
        return self.temperatures.get(kind, 1.0)

    def write(self, path: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, "model": self.model} | self.model_dump()
        path.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
        except OSError as error:
            raise StartupError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise StartupError(f"{path} is not JSON ({error}); {_WAY_OUT}") from None

        version = stored.get("format_version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise StartupError(
                f"{path} has format_version {version}, and this Callseal reads {FORMAT_VERSION}; "
                f"upgrade Callseal, or {_WAY_OUT}"
            )
        if version != FORMAT_VERSION or "temperatures" not in stored:
            raise StartupError(
                f"{path} is not a calibration, which has format_version {FORMAT_VERSION} "
                f"and temperatures; {_WAY_OUT}"
            )
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(ascii(part)[1:-1] for part in fault["loc"] if part != "[key]")
            raise StartupError(
                f"{path}, {place}: got {json.dumps(fault['input']):.60}. {fault['msg']}"
            ) from None
