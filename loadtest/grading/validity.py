"""Judges what a server wrote with jsonschema-rs, a validator that is not ours."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import jsonschema_rs

from loadtest.client.reply import Call, Json


def check_tool(tool: Json) -> Json:
    """Raises ValueError unless calls to this tool can be judged."""
    function = tool.get("function")
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError('a tool is {"type": "function", "function": {"name": ...}}')
    if reason := schema_fault(parameters_of(tool)):
        raise ValueError(f"its parameters are not a JSON Schema: {reason}")
    return tool


def schema_fault(schema: Json) -> str | None:
    """Why nothing can be judged by `schema`, or None if it is a JSON Schema."""
    try:
        _validator(schema)
    except ValueError as error:
        return str(error).partition("\n")[0]
    return None


def name_of(tool: Json) -> str:
    return str(tool["function"]["name"])


def parameters_of(tool: Json) -> Json:
    parameters = tool["function"].get("parameters")
    return parameters if isinstance(parameters, dict) else {"type": "object"}


def schema_of(name: str, tools: Sequence[Json]) -> Json | None:
    return next((parameters_of(tool) for tool in tools if name_of(tool) == name), None)


def document_fault(text: str, schema: Json, subject: str) -> str | None:
    """Why `text` is not a JSON document that fits `schema`, or None if it is one."""
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
        _validator(schema).validate(document)
    except jsonschema_rs.ValidationError as error:
        return f"{subject} does not fit the schema: {error.message}"
    except (ValueError, RecursionError):
        return f"{subject} is not JSON"
    return None


def calls_fault(calls: Iterable[Call], tools: Sequence[Json]) -> str | None:
    """Why one of the calls could not be run, or None if each could."""
    for call in calls:
        schema = schema_of(call.name, tools)
        if schema is None:
            return f"no tool is named {json.dumps(call.name)}"
        if fault := document_fault(call.arguments, schema, "the call"):
            return fault
    return None


def _validator(schema: Json) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, retriever=_refuse_reference)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _refuse_reference(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")
