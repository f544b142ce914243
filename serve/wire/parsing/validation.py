"""Reads a request body into a model, and says in a client's terms what is wrong with it."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from serve.config import Limits
from serve.errors import ApiError
from serve.wire.parsing.body import parse_json
from serve.wire.parsing.fields import LONGEST_QUOTE, Options

_MOST_UNDECLARED = 1024

Body = TypeVar("Body", bound=Options)


def read_body(raw: bytes, model: type[Body], limits: Limits) -> tuple[Body, list[str]]:
    """The body, and the paths of the unknown fields that were ignored."""
    fields, undeclared = parse_json(raw, limits), _Undeclared()
    _check_conversation(fields, limits.messages)
    try:
        body = model.model_validate(fields, context=limits)
    except ValidationError as error:
        # A field that we cannot honour may be why another is missing.
        extra = {k: v for k, v in fields.items() if k not in model.model_fields and v is not None}
        undeclared.note(model, extra, fields, "")
        undeclared.check()
        raise _explain(error) from None
    for path, options in _nested(body, ""):
        undeclared.note(type(options), options.model_extra or {}, vars(options), path)
    undeclared.check()
    return body, list(undeclared.ignored)


def _check_conversation(fields: Mapping[str, Any], most: int) -> None:
    """Each message, part and call costs time here and in the chat template, however empty it is."""
    for name in ("messages", "input"):
        if isinstance(messages := fields.get(name), list):
            members = (each.values() for each in messages[:most] if isinstance(each, dict))
            parts = (len(v) - 1 for values in members for v in values if isinstance(v, list) and v)
            if len(messages) + sum(parts) > most:
                message = f"{name}: there are more messages, parts and calls than the limit"
                raise ApiError(f"{message} of {most:,}", name, "too_many_messages")


class _Undeclared:
    """A field that is repeated in each item of a list counts once."""

    def __init__(self) -> None:
        self.ignored: dict[str, None] = {}
        self._refused: dict[str, str] = {}

    def note(
        self, owner: type[Options], extra: Mapping[str, Any], fields: Mapping[str, Any], path: str
    ) -> None:
        given = extra and {name for name, value in fields.items() if value is not None}
        for name, value in extra.items():
            place = f"{path}{name}"[:LONGEST_QUOTE]
            if objection := owner.objection(name, value, given):
                self._refused[place] = objection
            elif name not in owner.inert and name not in owner.refused:
                self.ignored[place] = None
            if len(self.ignored) + len(self._refused) > _MOST_UNDECLARED:
                message = f"the body has more than the limit of {_MOST_UNDECLARED} unknown fields"
                raise ApiError(message, code="unsupported_parameter")

    def check(self) -> None:
        if self._refused:
            message = "\n".join(f"{place}: {why}" for place, why in self._refused.items())
            raise ApiError(message, next(iter(self._refused)), "unsupported_parameter")


def _nested(options: Options, path: str) -> Iterator[tuple[str, Options]]:
    yield path, options
    for name, value in vars(options).items():
        if isinstance(value, list):
            for item in value if value and isinstance(value[0], Options) else ():
                yield from _nested(item, f"{path}{name}[].")
        elif value is not None and isinstance(value, Options):
            yield from _nested(value, f"{path}{name}.")


def _explain(error: ValidationError) -> ApiError:
    problem = error.errors(include_url=False, include_input=False)[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    param = "".join(steps).removeprefix(".")[:LONGEST_QUOTE]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":  # Pydantic would name our class.
        message = "must be an object"
    message = f"{param or 'the body'}: {message[0].lower()}{message[1:]}"
    return ApiError(message, param or None, "invalid_value")
