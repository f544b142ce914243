"""Compiles a request's schemas to shapes, and judges finished documents independently."""

import asyncio
import json
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar, TypeVarTuple

import jsonschema_rs
from cachetools import LRUCache, cached
from cachetools.keys import hashkey

import closer
from serve.errors import ApiError, server_error
from serve.request import CUSTOM_INPUT, OnUnsupported, Request, Schema, Tool
from serve.text_grammar import as_pattern

_NO_PARAMETERS = {"type": "object", "additionalProperties": False}
_UNENFORCEABLE = r"(.)\1"  # Stands for a grammar that is to be reported as unenforced.
_CACHED_SCHEMA_BYTES = 4 * 2**20
_LEAST_SCHEMA_BYTES = 2048  # A shape takes tens of kB, however short its schema.
_LARGE_SCHEMA_BYTES = 8192
_COMPILED: "LRUCache[Hashable, CheckedSchema]" = LRUCache(
    _CACHED_SCHEMA_BYTES, lambda checked: checked.source_bytes
)

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


@dataclass(frozen=True, eq=False)
class CheckedSchema:
    shape: closer.Shape
    validator: Any
    source_bytes: int
    ebnf: dict[Hashable, str] = field(default_factory=dict)
    """The shape's grammar in each argument syntax that has been asked for."""
    outlines: dict[Hashable, bytes] = field(default_factory=dict)
    """Likewise its outlines for the engine."""

    @property
    def is_large(self) -> bool:
        """Listing the options of one of its decisions may take longer than a decode step."""
        return self.source_bytes > _LARGE_SCHEMA_BYTES

    async def run(self, work: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        """Does work that lists options: off the event loop, if there may be many."""
        return await asyncio.to_thread(work, *arguments) if self.is_large else work(*arguments)

    def verify(self, document: str) -> None:
        """The last line of defence: a validator that shares no code with the cursor."""
        if not self.validator.is_valid(json.loads(document)):
            raise server_error(
                "the generated document failed independent validation and was withheld; "
                "please report this with the schema"
            )


def check_schemas(request: Request) -> dict[str | None, CheckedSchema]:
    """Every schema that the reply may use, by tool name. None is the answer's format."""
    schemas = _schemas_of(request).items()
    return {tool: _check(tool, schema, request.on_unsupported) for tool, schema in schemas}


def are_compiled(request: Request) -> bool:
    """Whether `check_schemas` would find them all in its cache."""
    if any(tool.grammar for tool in request.tools):  # To find out might take as long.
        return False
    return all(
        hashkey(json.dumps(schema), tool is not None, request.on_unsupported) in _COMPILED
        for tool, schema in _schemas_of(request).items()
    )


def blame(tool: str | None, problem: str, code: str) -> ApiError:
    if tool is None:
        return ApiError(f"response_format, {problem}", "response_format", code)
    return ApiError(f'tool "{tool}", {problem}', "tools", code)


def _schemas_of(request: Request) -> dict[str | None, Schema]:
    schemas: dict[str | None, Schema] = {
        tool.name: _parameters(tool, request.on_unsupported) for tool in request.callable_tools
    }
    if request.answer_schema is not None:
        schemas[None] = request.answer_schema
    return schemas


def _parameters(tool: Tool, on_unsupported: OnUnsupported) -> Schema:
    if not tool.grammar:
        return _NO_PARAMETERS if tool.parameters in (None, {}) else tool.parameters
    try:
        pattern = as_pattern(*tool.grammar)
    except closer.SchemaError as error:
        if on_unsupported == "error":
            raise blame(tool.name, str(error), "invalid_schema") from None
        pattern = _UNENFORCEABLE
    text = {"type": "string", "pattern": pattern}
    return {"type": "object", "properties": {CUSTOM_INPUT: text}, "required": [CUSTOM_INPUT]}


def _check(tool: str | None, schema: Schema, on_unsupported: OnUnsupported) -> CheckedSchema:
    try:
        return _compile(json.dumps(schema), tool is not None, on_unsupported)
    except closer.SchemaError as error:
        raise blame(tool, str(error), "invalid_schema") from None


@cached(_COMPILED, lock=threading.Lock())
def _compile(source: str, is_tool: bool, on_unsupported: OnUnsupported) -> CheckedSchema:
    shape = shape_of(json.loads(source), is_tool, on_unsupported)
    validator = jsonschema_rs.validator_for(
        shape.enforced, validate_formats=True, retriever=_never_fetch
    )
    return CheckedSchema(shape, validator, max(len(source), _LEAST_SCHEMA_BYTES))


def shape_of(schema: Any, is_tool: bool, on_unsupported: OnUnsupported) -> closer.Shape:
    """The server's reading of a tool's arguments, or of a response format."""
    return closer.compile(
        schema,
        extra_keys=False,
        on_unsupported=on_unsupported,
        root_type="object" if is_tool else None,
        free_form_root=not is_tool,
        lenient=True,
    )


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError(f"remote references are never fetched: {uri}")
