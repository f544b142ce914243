"""Reads a request body into a model, and says in a client's terms what is wrong with it."""

from typing import Any, TypeVar

import pydantic_core
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from serve.errors import ApiError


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


Body = TypeVar("Body", bound=BaseModel)


def read_body(body: bytes, model: type[Body]) -> Body:
    try:
        fields = pydantic_core.from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise ApiError(f"the body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(fields, dict):
        raise ApiError("the body must be a JSON object", code="invalid_json")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise _explain(error) from None


def _explain(error: ValidationError) -> ApiError:
    problem = error.errors()[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    param = "".join(steps).removeprefix(".")
    if problem["type"] == "extra_forbidden":
        return unsupported(param)
    message = problem["msg"].removeprefix("Value error, ")
    return ApiError(f"{param}: {message[0].lower()}{message[1:]}", param, "invalid_value")


def unsupported(param: str) -> ApiError:
    message = f"{param} is not supported by this server; leave it out"
    return ApiError(message, param, "unsupported_parameter")
