"""Cases that have a response format, and perhaps a known answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, Field, TypeAdapter, ValidationError

from loadtest.client.reply import Json, check_sendable
from loadtest.errors import BenchError, first_fault
from loadtest.grading.cases import Accepted, Case, ExpectedCall, read_files
from loadtest.grading.validity import schema_fault

BUILT_IN_FILES = [
    Path(__file__).with_name("built_in") / f"{name}.jsonl"
    for name in ("questions", "before_results", "after_results")
]
DEFAULT_FORMAT: Json = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}


def _as_response_format(given: Json) -> Json:
    """Takes a request's `response_format`, or the JSON Schema alone."""
    if given.get("type") not in ("json_schema", "json_object"):
        named = {"name": "answer", "schema": given, "strict": True}
        given = {"type": "json_schema", "json_schema": named}
    if reason := schema_fault(_schema_in(given)):
        raise ValueError(f"not a JSON Schema: {reason}")
    return check_sendable(given)


def _schema_in(response_format: Json) -> Json:
    match response_format:
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"json_schema": {"schema": dict(schema)}}:
            return schema
    raise ValueError('a format is {"type": "json_schema", "json_schema": {"schema": {...}}}')


_Format = Annotated[Json, AfterValidator(_as_response_format)]


class JointCase(Case, frozen=True):
    expected: list[Annotated[ExpectedCall, AfterValidator(check_sendable)]] = Field([])
    format: _Format = Field(validation_alias=AliasChoices("response_format", "format"))
    answer: Annotated[Accepted, Field(min_length=1), AfterValidator(check_sendable)] | None = None

    @property
    def answer_schema(self) -> Json:
        return _schema_in(self.format)

    @property
    def follows_result(self) -> bool:
        return self.messages[-1].get("role") == "tool"


JointFiles = dict[str, list[JointCase]]


def read_joint_files(
    paths: Sequence[Path], limit: int | None, format_file: Path | None
) -> JointFiles:
    """A case without a format of its own gets the file's, or else the default one."""
    if format_file and not paths:
        raise BenchError("each built-in case has its own format; give --cases with --format")
    fallback = _read_format(format_file) if format_file else DEFAULT_FORMAT

    def parse(fields: Any) -> JointCase:
        if isinstance(fields, dict):
            fields = {"format": fallback} | {k: v for k, v in fields.items() if v is not None}
        return JointCase.model_validate(fields)

    return read_files(paths or BUILT_IN_FILES, limit, parse)


def _read_format(path: Path) -> Json:
    try:
        return TypeAdapter[Json](_Format).validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BenchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        raise BenchError(f"--format {path}: {first_fault(error)}") from None
