"""Judges what a server wrote with jsonschema-rs, a validator that is not ours."""

import json
from collections.abc import Sequence
from typing import Any, NoReturn

import jsonschema_rs

from loadtest.reply import Call, Json


def parameters_of(tool: Json) -> Json:
    parameters = tool["function"].get("parameters")
    return parameters if isinstance(parameters, dict) else {"type": "object"}


def schema_of(name: str, tools: Sequence[Json]) -> Json | None:
    return next((parameters_of(tool) for tool in tools if tool["function"]["name"] == name), None)


def validator_for(schema: Json) -> jsonschema_rs.Validator:
    """Raises ValueError for a schema that is not one. Never follows a reference off the machine."""
    return jsonschema_rs.validator_for(schema, retriever=_refuse_reference)


def document_fault(text: str, schema: Json) -> str | None:
    """Why `text` is not a JSON document that fits `schema`, or None if it is one."""
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
        validator_for(schema).validate(document)
    except jsonschema_rs.ValidationError as error:
        return f"does not fit the schema: {error.message}"
    except (ValueError, RecursionError):
        return "is not JSON"
    return None


def calls_fault(calls: Sequence[Call], tools: Sequence[Json]) -> str | None:
    """Why one of the calls could not be run, or None if each could."""
    for call in calls:
        schema = schema_of(call.name, tools)
        if schema is None:
            return f"no tool is named {json.dumps(call.name)}"
        if fault := document_fault(call.arguments, schema):
            return f"the arguments' text {fault}"
    return None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _refuse_reference(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")
