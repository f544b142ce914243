"""Reads a request body into a model, and says in a client's terms what is wrong with it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from serve.config import Limits
from serve.errors import ApiError
from serve.wire.body import parse_json

_DEFAULT_LIMITS = Limits()
_LONGEST_PLACE = 200
_MOST_FIELDS = 256


class Lenient(BaseModel):
    """Takes null to mean that a field was left out, as OpenAI does, and skips unknown fields."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class Exact(Lenient):
    """For parameters: one that we do not know is one that we would not honour."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_enough(cls, fields: Any) -> Any:
        return _counted(fields, _MOST_FIELDS)


Body = TypeVar("Body", bound=BaseModel)
_Item = TypeVar("_Item")

Items = Annotated[list[_Item], Field(fail_fast=True)]
"""Only the first fault is reported, so the rest of a long list need not be read."""


def read_body(body: bytes, model: type[Body], limits: Limits = _DEFAULT_LIMITS) -> Body:
    try:
        return model.model_validate(parse_json(body, limits), context=limits)
    except ValidationError as error:
        raise _explain(error) from None


def limits_of(info: ValidationInfo) -> Limits:
    return info.context or _DEFAULT_LIMITS


def by_type(
    models: Mapping[str, type[BaseModel]], default: str | None = None, advice: str = ""
) -> PlainValidator:
    """A union that is told apart by "type". Pydantic's own would put the tag in an error's path."""

    def validate(fields: Any, info: ValidationInfo) -> BaseModel:
        if not isinstance(fields, dict):
            raise ValueError("must be an object")
        kind = fields.get("type") or default
        if not isinstance(kind, str) or kind not in models:
            known = ", ".join(models)
            raise ValueError(f"the type {quoted(kind)} is not supported, only {known}{advice}")
        return models[kind].model_validate(fields, context=info.context)

    return PlainValidator(validate)


def refused(reason: str) -> BeforeValidator:
    """For a field that we know, and can say more about than that it is not supported."""

    def validate(value: Any) -> None:
        if value not in (False, 0, []):
            raise ValueError(reason)

    return BeforeValidator(validate)


def at_most(keys: int) -> BeforeValidator:
    return BeforeValidator(lambda fields: _counted(fields, keys))


def _counted(fields: Any, most: int) -> Any:
    """Pydantic would first build an error for each bad key, and hold the interpreter meanwhile."""
    if isinstance(fields, dict) and len(fields) > most:
        raise ValueError(f"has {len(fields)} keys, and the limit is {most}")
    return fields


def quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_PLACE else f"{text[:_LONGEST_PLACE]}…"


def _explain(error: ValidationError) -> ApiError:
    problem = error.errors(include_url=False, include_input=False)[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    param = "".join(steps).removeprefix(".")[:_LONGEST_PLACE]
    if problem["type"] == "extra_forbidden":
        return unsupported(param)
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":  # Pydantic would name our class.
        message = "must be an object"
    message = f"{param or 'the body'}: {message[0].lower()}{message[1:]}"
    return ApiError(message, param or None, "invalid_value")


def unsupported(param: str) -> ApiError:
    message = f"{param} is not supported by this server; leave it out"
    return ApiError(message, param, "unsupported_parameter")
