"""The last check on a document, by a validator that shares no code with the cursor.

`jsonschema-rs` backtracks in patterns, calls a string invalid when it gives up, and can take
exponential time over references and `unevaluated` keywords, all with the interpreter locked.
So its work is counted here, and where it gives no verdict a fresh cursor does.
"""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jsonschema_rs

import closer
from closer.schema.subschema import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS
from serve.work import TURN_STEPS, charge

_MOST_STEPS = 50_000
_ERROR_STEPS = 10
_BACKTRACKS = 10_000
_SIZE_LIMITS = (2**14, 2**17, 2**20, 2**23)
_SEARCH_BYTES = 2**16
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_GATE = "x-while-steps-remain"
_REPEATING = {"$ref", "unevaluatedProperties", "unevaluatedItems"}


class _Run(threading.local):
    steps = 0
    gave_up = False

    def spend(self, steps: int) -> bool:
        self.steps += steps
        self.gave_up |= self.steps > _MOST_STEPS
        return self.steps <= _MOST_STEPS


_RUN = _Run()


class Validator:
    def __init__(self, shape: closer.Shape) -> None:
        self._shape = shape
        self._patterns: dict[str, _Regex] = {}
        self._key_patterns: dict[str, _Regex] = {}
        self._repeats = False
        enforced = dict(shape.enforced)
        head = {key: enforced.pop(key) for key in ("$schema", "$defs") if key in enforced}
        head["$defs"] = {name: self._gated(each) for name, each in head.get("$defs", {}).items()}
        schema, patterns = self._gated(enforced) | head, self._patterns
        self._validator = None
        with suppress(ValueError):  # A pattern for keys is too large for its engine.
            self._validator = jsonschema_rs.validator_for(
                schema,
                validate_formats=True,
                offline=True,
                pattern_options=_options(_SIZE_LIMITS[-1]),
                keywords={_GATE: _Gate, "pattern": lambda _, text, __: patterns[text]},  # type: ignore[dict-item]
            )

    @property
    def pattern_bytes(self) -> int:
        """A bound on what its patterns hold outside Python."""
        return sum(each.size for each in (*self._patterns.values(), *self._key_patterns.values()))

    def accepts(self, document: bytes) -> bool:
        if self._validator:
            value = json.loads(document)
            self._wait_if_slow()
            _RUN.steps, _RUN.gave_up = 0, False
            self._try_keys(value)
            valid = not _RUN.gave_up and self._validator.is_valid(value)
            gave_up = _RUN.gave_up  # Another request may run during the charge.
            charge(_RUN.steps + len(document) // 16)
            if not gave_up:
                return valid
        cursor = self._shape.cursor()
        pieces = (document[at : at + 256] for at in range(0, len(document), 256))
        return all(map(cursor.feed, pieces)) and cursor.complete

    def errors(self, value: Any) -> list[Any]:
        """To explain a value that the cursor has refused. Past the limit, only some of them."""
        self._wait_if_slow()
        _RUN.steps = start = _MOST_STEPS - _MOST_STEPS // _ERROR_STEPS
        errors = list(self._validator.iter_errors(value)) if self._validator else []
        charge(_ERROR_STEPS * (_RUN.steps - start + len(errors)))
        return errors

    def _wait_if_slow(self) -> None:
        """It cannot pause midway, so the checks of several requests must not run back to back."""
        if self._repeats or self._key_patterns or self._patterns:
            charge(TURN_STEPS)

    def _try_keys(self, value: Any) -> None:
        """`patternProperties` would take a key on which it gives up for one that does not match."""
        for regex in self._key_patterns.values():
            for key in _keys(value) if regex.looks_around else ():
                regex.matches(key)

    def _gated(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        charge(2 + len(schema))
        gated = dict(schema)
        for keyword, held in schema.items():
            if keyword in ONE_SCHEMA:
                gated[keyword] = self._gated(held)
            elif keyword in SCHEMA_LISTS:
                gated[keyword] = list(map(self._gated, held))
            elif keyword in SCHEMA_MAPS:
                gated[keyword] = {name: self._gated(each) for name, each in held.items()}
        if (pattern := schema.get("pattern")) is not None and pattern not in self._patterns:
            self._patterns[pattern] = _Regex(pattern)
        for pattern in schema.get("patternProperties", {}).keys() - self._key_patterns.keys():
            self._key_patterns[pattern] = _Regex(pattern)
        if _REPEATING.isdisjoint(schema):
            return gated
        self._repeats = True
        return {"if": {_GATE: True}, "then": gated}


class _Gate:
    def __init__(self, *_: Any) -> None:
        pass

    def validate(self, _: Any) -> None:
        if not _RUN.spend(1):
            raise ValueError


class _Regex:
    """The keyword `pattern`, which notes when its engine gives up."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._engine, self.size = None, 0
        lookarounds = len(_LOOKAROUND.findall(pattern))
        self.looks_around = bool(lookarounds)
        for limit in _SIZE_LIMITS:
            charge(limit // 256)
            with suppress(ValueError):
                schema = {"pattern": pattern}
                self._engine = jsonschema_rs.validator_for(schema, pattern_options=_options(limit))
                self.size = (1 + lookarounds) * 2 * limit + _SEARCH_BYTES
                break

    def matches(self, text: str) -> bool:
        # A lookaround may read the rest of the text from each position.
        steps = 100 + len(text) ** 2 // 512 if self.looks_around else 1 + len(text) // 64
        if self._engine and _RUN.spend(steps):
            error = next(self._engine.iter_errors(text), None)
            if error is None or isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
                return error is None
        _RUN.gave_up = True
        return False

    def validate(self, value: Any) -> None:
        if isinstance(value, str) and not self.matches(value):
            raise ValueError(self._pattern)


def _options(size: int) -> jsonschema_rs.FancyRegexOptions:
    return jsonschema_rs.FancyRegexOptions(_BACKTRACKS, size, _SEARCH_BYTES)


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for member in value if isinstance(value, list) else ():
        yield from _keys(member)
