"""Compiles a request's schemas to shapes, and keeps them within a bound on their memory."""

import gc
import json
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from types import FunctionType, ModuleType
from typing import Any

from cachetools import LRUCache

import closer
from closer.strings.dfa import Dfa
from closer.strings.language import Graph
from serve import work
from serve.errors import ApiError, server_error
from serve.request import CUSTOM_INPUT, OnUnsupported, Request, Schema, Tool
from serve.text_grammar import as_pattern
from serve.validation import Validator

CACHED_BYTES = 128 * 2**20

_NO_PARAMETERS = {"type": "object", "additionalProperties": False}
_UNENFORCEABLE = r"(.)\1"  # Stands for a grammar that is to be reported as unenforced.
_NATIVE_BYTES, _NATIVE_BYTES_A_CHARACTER = 8192, 32  # Of the validator, besides its patterns.
_REWEIGH_STEPS = 50_000
_NOT_HELD = (type, ModuleType, FunctionType, Graph)

COMPILED: "LRUCache[bytes, CheckedSchema]" = LRUCache(CACHED_BYTES, lambda checked: checked.size)
_LOCK = threading.Lock()


@dataclass(eq=False)
class CheckedSchema:
    key: bytes
    shape: closer.Shape
    validator: Validator
    native_bytes: int
    steps: int
    """What it took to compile."""
    ebnf: dict[Hashable, str] = field(default_factory=dict)
    """The shape's grammar in each argument syntax that has been asked for."""
    outlines: dict[Hashable, bytes] = field(default_factory=dict)
    """Likewise its outlines for the engine."""
    size: int = 0
    """The bytes that it held when it was last weighed, and those that it has gained."""
    _unweighed_steps: int = 0

    def verify(self, document: bytes) -> None:
        """The last line of defence."""
        if not self.validator.accepts(document):
            raise server_error(
                "the generated document failed independent validation and was withheld; "
                "please report this with the schema"
            )

    def grow(self, size: int) -> None:
        with _LOCK:
            COMPILED.pop(self.key, None)
            self.size += size
            with suppress(ValueError):  # It is larger than the whole cache.
                COMPILED[self.key] = self

    def weigh(self) -> None:
        self.grow(self.native_bytes + _bytes_held(self) - self.size)

    def is_due_for_weighing(self, steps: int) -> bool:
        """A shape remembers what its cursors work out, so it grows with the steps that it sees."""
        self._unweighed_steps += steps
        if due := self._unweighed_steps > max(_REWEIGH_STEPS, self.size // 16):
            self._unweighed_steps = 0
        return due


def check_schemas(request: Request, separators: tuple[str, str]) -> dict[str | None, CheckedSchema]:
    """Every schema that the reply may use, by tool name. None is the answer's format."""
    checked: dict[str | None, CheckedSchema] = {}
    for tool in request.callable_tools:
        parameters = _parameters(tool, request.on_unsupported)
        checked[tool.name] = _check(tool.name, parameters, request.on_unsupported, separators)
    if request.answer_schema is not None:
        checked[None] = _check(None, request.answer_schema, request.on_unsupported, separators)
    return checked


def blame(tool: str | None, problem: str, code: str) -> ApiError:
    if tool is None:
        return ApiError(f"response_format, {problem}", "response_format", code)
    return ApiError(f'tool "{tool}", {problem}', "tools", code)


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


def _check(
    tool: str | None, schema: Schema, on_unsupported: OnUnsupported, separators: tuple[str, str]
) -> CheckedSchema:
    source = json.dumps(schema)
    key = blake2b(f"{tool is None} {on_unsupported} {separators} {source}".encode()).digest()
    with _LOCK:
        checked = COMPILED.get(key)
    if checked:
        work.count_cached(checked.steps)
        return checked
    before = work.spent()
    work.charge(len(source) // 64)
    try:
        shape = shape_of(schema, tool is not None, on_unsupported)
        shape.syntax(separators)
    except closer.SchemaError as error:
        raise blame(tool, str(error), "invalid_schema") from None
    validator = Validator(shape)
    asserted = len(json.dumps(shape.enforced))
    native = validator.pattern_bytes + _NATIVE_BYTES + _NATIVE_BYTES_A_CHARACTER * asserted
    checked = CheckedSchema(key, shape, validator, native, work.spent() - before)
    checked.weigh()
    return checked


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


def _bytes_held(root: object) -> int:
    """Of all the Python objects that it reaches, shared or not."""
    size, seen, level = 0, set[int](), [root]
    while level:
        fresh = []
        for each in level:
            if id(each) not in seen and not isinstance(each, _NOT_HELD):
                seen.add(id(each))
                if isinstance(each, Dfa):
                    size += each.size
                else:
                    size += sys.getsizeof(each) + 8
                    fresh.append(each)
                    if type(each) is dict:  # The collector does not list keys that are strings.
                        fresh.append(tuple(each))
        level = gc.get_referents(*fresh)
    return size
