"""Grammar in; out comes a pattern that the cursor and the validator both take, or a refusal."""

from collections.abc import Mapping
from functools import lru_cache

import jsonschema_rs

import closer
from closer import work
from closer.limits import MAX_PATTERN_CHARS, MAX_PATTERN_STEPS
from closer.strings.ecma import portable
from closer.strings.pattern import automaton, split_length
from serve.text_grammar.expressions import NOTHING, Expression, refusal
from serve.text_grammar.lark import read_lark
from serve.text_grammar.recursion import Unrolling
from serve.text_grammar.rust_regex import RegexReader
from serve.text_grammar.writer import write

MAX_GRAMMAR_CHARS = 100_000
MAX_NESTING = 8
_READING_STEPS = 500_000
_UNROLLING_STEPS = 200_000
_TOO_LARGE = (
    "the grammar is too large to enforce; shorten its counted repeats, nest less, "
    r"drop %ignore, or write [A-Za-z0-9_] for \w"
)


@lru_cache(maxsize=64)
def as_pattern(syntax: str, definition: str) -> str:
    """An anchored pattern for the whole texts of a grammar, or `closer.SchemaError`.

    Where the grammar nests, the pattern matches its texts down to the depth that fits.
    """
    if len(definition) > MAX_GRAMMAR_CHARS:
        raise refusal(f"the grammar is over {MAX_GRAMMAR_CHARS:,} characters long; shorten it")
    try:
        return _deepest(work.limited(_READING_STEPS, _read, syntax, definition))
    except (closer.WorkLimitError, OverflowError):
        raise refusal(_TOO_LARGE) from None


def _read(syntax: str, definition: str) -> dict[str, Expression]:
    if syntax == "lark":
        return read_lark(definition)
    return {"": RegexReader(definition, set()).read()}


def _deepest(rules: Mapping[str, Expression]) -> str:
    pattern, nests = work.limited(_UNROLLING_STEPS, _unrolled, rules, 1)
    spent = _cost(pattern)
    for depth in range(2, MAX_NESTING + 1):
        if not nests or spent > MAX_PATTERN_STEPS:
            break
        try:
            deeper, _ = work.limited(_UNROLLING_STEPS, _unrolled, rules, depth)
            spent += _cost(deeper)
        except (closer.WorkLimitError, OverflowError):
            break
        pattern = deeper
    return pattern


def _unrolled(rules: Mapping[str, Expression], depth: int) -> tuple[str, bool]:
    unrolling = Unrolling(rules, depth)
    expression = unrolling.of("")
    if expression is NOTHING:
        raise refusal("no text fits the grammar; give each recursive rule a way to end")
    return write(expression), unrolling.nests


def _cost(pattern: str) -> int:
    """The steps that it takes to compile. Raises `OverflowError` if it cannot be enforced."""
    if len(pattern) > MAX_PATTERN_CHARS:
        raise OverflowError
    try:
        shape = closer.compile({"type": "string", "pattern": pattern})
        jsonschema_rs.validator_for(shape.enforced)
    except ValueError:
        raise OverflowError from None
    return 10 * len(pattern) + automaton(split_length(portable(pattern)).core).cost
