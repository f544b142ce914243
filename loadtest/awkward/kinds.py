"""Requests that are cheap to send and expensive to serve. Each kind takes a size of up to 1."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from loadtest.client.reply import Json
from loadtest.schemas.generator import random_schema

_HI = [{"role": "user", "content": "hi"}]


class Awkward(NamedTuple):
    name: str
    path: str
    body: Json


def _count(most: int, size: float) -> int:
    """Evenly over the orders of magnitude."""
    return max(2, round(float(most**size)))


def _tool(name: str, value: Any) -> Json:
    parameters = {"type": "object", "properties": {"a": value}, "required": ["a"]}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def _calling(*values: Any, **fields: Any) -> Json:
    tools = [_tool(f"f{number}", value) for number, value in enumerate(values)]
    call = {"tool_choice": "required", "parallel_tool_calls": False}
    return {"messages": _HI, "max_tokens": 2, "tools": tools, **call, **fields}


def _array(items: Json, least: int, **keywords: Any) -> Json:
    return {"type": "array", "items": items, "minItems": least, **keywords}


def _slow_pattern(chance: Random, size: float) -> str:
    return f"[ab]*a[ab]{{{round(11 * size)}}}{chance.randrange(10**6)}"


def _long_closing(chance: Random, size: float) -> Json:
    return _calling(_array({"enum": [0, 1]}, _count(30_000, size)), n=16)


def _unique_closing(chance: Random, size: float) -> Json:
    return _calling(_array({"type": "integer"}, _count(1000, size), uniqueItems=True), n=16)


def _alternatives(chance: Random, size: float) -> Json:
    steps = [{"type": "integer", "minimum": 0, "maximum": n, "multipleOf": n} for n in range(1, 31)]
    return _calling(_array({"anyOf": steps}, _count(30_000, size)))


def _records(chance: Random, size: float) -> Json:
    values = [f"v{number}" for number in range(_count(2000, size))]
    return _calling(_array({"enum": values}, 100), choice_logprobs=True)


def _slow_compiles(chance: Random, size: float) -> Json:
    patterns = [f"^{_slow_pattern(chance, size)}$" for _ in range(25)]
    return _calling(*({"type": "string", "pattern": pattern} for pattern in patterns))


def _backtracking(chance: Random, size: float) -> Json:
    pattern = r"^(?!(\w+\s?)+\b!)[a-z]+$"
    return _calling({"type": "string", "minLength": _count(2000, size), "pattern": pattern})


def _deep(chance: Random, size: float) -> Json:
    value: Json = {"type": "object", "properties": {"a": {"type": "null"}}, "required": ["a"]}
    for _ in range(round(30 * size)):
        value = {"anyOf": [value], "unevaluatedProperties": False}
    return _calling(value)


def _wide(chance: Random, size: float) -> Json:
    keys = [f"k{number}" for number in range(_count(900, size))]
    properties = {key: {"type": "boolean"} for key in keys}
    return _calling({"type": "object", "properties": properties, "required": keys}, n=4)


def _many_tools(chance: Random, size: float) -> Json:
    values = [{"const": chance.randrange(10**6)} for _ in range(_count(400, size))]
    return _calling(*values, choice_logprobs=True)


def _drawn_schema(chance: Random, size: float) -> Json:
    return _calling(random_schema(chance), n=_count(16, size), max_tokens=8)


def _logprobs(chance: Random, size: float) -> Json:
    value = {"type": "string", "minLength": _count(60_000, size)}
    return _calling(value, n=4, logprobs=True, top_logprobs=20)


def _custom_grammars(chance: Random, size: float) -> Json:
    grammars = [{"syntax": "regex", "definition": _slow_pattern(chance, size)} for _ in range(25)]
    customs = [
        {"name": f"f{number}", "format": {"type": "grammar", "grammar": grammar}}
        for number, grammar in enumerate(grammars)
    ]
    return _calling(tools=[{"type": "custom", "custom": custom} for custom in customs])


def _answer_grammar(chance: Random, size: float) -> Json:
    words = [f"{chance.random()}" for _ in range(_count(5000, size))]
    return {"messages": _HI, "max_tokens": 4, "structured_outputs": {"choice": words}}


def _ambiguous_grammar(chance: Random, size: float) -> Json:
    grammar = {"grammar": 'root ::= x "\\u2603"\nx ::= x x | [a-z ]'}
    return {"messages": _HI, "max_tokens": _count(200, size), "structured_outputs": grammar}


def _empty_messages(chance: Random, size: float) -> Json:
    return {"messages": [{"role": "user", "content": ""}] * _count(100_000, size), "max_tokens": 1}


def _many_prompts(chance: Random, size: float) -> Json:
    prompts = [f"{number}" + " a" * 16 for number in range(_count(256, size))]
    return {"prompt": prompts, "max_tokens": 1, "echo": True, "logprobs": 20}


def _long_text(chance: Random, size: float) -> Json:
    return {"prompt": " a" * _count(250_000, size), "return_token_strs": True}


KINDS: dict[str, tuple[str, Callable[[Random, float], Json]]] = {
    **{
        make.__name__[1:].replace("_", "-"): ("/v1/chat/completions", make)
        for make in (
            *(_long_closing, _unique_closing, _alternatives, _records, _slow_compiles),
            *(_backtracking, _deep, _wide, _many_tools, _drawn_schema, _logprobs),
            *(_custom_grammars, _answer_grammar, _ambiguous_grammar, _empty_messages),
        )
    },
    "many-prompts": ("/v1/completions", _many_prompts),
    "long-text": ("/tokenize", _long_text),
}


def make(kind: str, chance: Random, size: float = 1.0) -> Awkward:
    path, write = KINDS[kind]
    return Awkward(kind, path, write(chance, size))
