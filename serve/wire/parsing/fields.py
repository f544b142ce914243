"""The building blocks of the request models."""

import json
from collections.abc import Container, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from serve.config import Limits

DEFAULT_LIMITS = Limits()
LONGEST_QUOTE = 200
_MOST_FIELDS = 256
_LONGEST_NEAR_MISS = 40


class Lenient(BaseModel):
    """Takes null to mean that a field was left out, as OpenAI does, and skips unknown fields."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class Refused(NamedTuple):
    reason: str
    unless: tuple[Any, ...] = (False, "", [], {})
    """The values that ask for nothing."""


class Options(Lenient):
    """An object of settings. A field that it does not declare is inert, refused or unknown."""

    model_config = ConfigDict(extra="allow")

    inert: ClassVar[frozenset[str]] = frozenset()
    refused: ClassVar[Mapping[str, Refused]] = {}
    guarded: ClassVar[tuple[str, ...]] = ("on_truncation", "on_override", "on_unsupported")
    """To ignore one of these, misspelt or misplaced, would drop a safeguard that was asked for."""

    @model_validator(mode="before")
    @classmethod
    def _few_enough(cls, fields: Any) -> Any:
        return _counted(fields, _MOST_FIELDS)

    @classmethod
    def objection(cls, name: str, value: Any, given: Container[str]) -> str | None:
        """Why an undeclared field, beside the fields `given`, cannot be ignored."""
        if refused := cls.refused.get(name):
            return None if value in refused.unless else refused.reason
        if name in cls.inert or not (meant := near_miss(name, cls.guarded)):
            return None
        if meant in cls.model_fields:
            return f"did you mean {meant}?"
        return f"{meant} has no effect here"


class Exact(Options):
    """For an object in which every field is a safeguard."""

    @classmethod
    def objection(cls, name: str, value: Any, given: Container[str]) -> str | None:
        if name in cls.inert or name in cls.refused:
            return super().objection(name, value, given)
        known = (field.alias or own for own, field in cls.model_fields.items())
        return f"the fields here are {', '.join(known)}"


def near_miss(name: str, known: tuple[str, ...]) -> str | None:
    return _closest(name, known) if len(name) <= _LONGEST_NEAR_MISS else None


@lru_cache(maxsize=4096)
def _closest(name: str, known: tuple[str, ...]) -> str | None:
    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    by_letters = {letters(each): each for each in known}
    swapped = [each for each in by_letters if sorted(each) == sorted(letters(name))]
    close = swapped or get_close_matches(letters(name), by_letters, n=1, cutoff=0.85)
    return by_letters[close[0]] if close else None


_Item = TypeVar("_Item")

Items = Annotated[list[_Item], Field(fail_fast=True)]
"""Only the first fault is reported, so the rest of a long list need not be read."""


def limits_of(info: ValidationInfo) -> Limits:
    return info.context or DEFAULT_LIMITS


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


def at_most(keys: int) -> BeforeValidator:
    return BeforeValidator(lambda fields: _counted(fields, keys))


def _counted(fields: Any, most: int) -> Any:
    """Pydantic would first build an error for each bad key, and hold the interpreter meanwhile."""
    if isinstance(fields, dict) and len(fields) > most:
        raise ValueError(f"has {len(fields)} keys, and the limit is {most}")
    return fields


def quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…"
