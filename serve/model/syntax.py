"""The record that describes how a model writes its calls and its thinking."""

import json
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

from pydantic import ConfigDict, with_config

INDEX = "{index}"
A_SENTENCE_OR_TWO = 64  # Tokens.

_NO_OTHER_KEYS = ConfigDict(extra="forbid")


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Tags:
    """Arguments written one by one: strings as they are, and other values as JSON."""

    before_key: str
    before_value: str
    after_value: str
    python_literals: bool = False
    """Whether `True`, `False` and `None` stand for JSON's literals."""

    def __post_init__(self) -> None:
        _require_text(self, "before_key", "before_value", "after_value")


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Thinking:
    opener: str
    closer: str
    after: str = ""
    """What the model always writes between the closer and its answer."""

    def __post_init__(self) -> None:
        _require_text(self, "opener", "closer")


def _require_text(record: object, *fields: str) -> None:
    for name in fields:
        if not getattr(record, name).strip():
            raise ValueError(f"{name} must be more than white space")


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Dialect:
    name: str
    opener: str
    before_name: str
    before_arguments: str
    """May hold `{index}`: the number of earlier calls in the conversation."""
    after_arguments: str
    closer: str
    between_calls: str
    separators: tuple[str, str] = (", ", ": ")
    in_template: bool = True
    """Whether the model's chat template writes the tools and past calls. If not, we do."""
    later_opening: str | None = None
    """Stands for `opener` and `before_name` in each call but the first."""
    after_calls: str = ""
    parallel: bool = True
    bare_openings: tuple[str, ...] = ()
    """What the model may write ahead of a tool's name when it leaves the opener out."""
    before_answer: str = ""
    """If set, each part of a reply has a header: this, `opener`, or the one for thinking."""
    before_aside: str = ""
    """The header of a remark ahead of a call. It ends as thinking does, and is returned with it."""
    tags: Tags | None = None
    thinking: Thinking | None = None
    call_id: Literal["any", "alphanumeric", "indexed"] = "any"
    """What the template needs: nine letters or digits, or a call's text from `functions.` on."""
    preamble: int = 0
    """How many tokens of prose the model may write ahead of a call, when answers have a format."""
    signature: tuple[str, ...] = ()
    """Texts that the template writes for a past call to `{name}`, if that is not `write_call`."""

    def __post_init__(self) -> None:
        _require_text(self, "name", "opener")
        if not (self.before_arguments or self.tags):
            raise ValueError("before_arguments must not be empty: it is what ends a tool's name")
        if self.bare_openings and not all(
            map(str.strip, (*self.bare_openings, self.before_arguments))
        ):
            raise ValueError(
                "bare_openings, and before_arguments with them, must be more than white space"
            )
        if (self.separators[0].strip(), self.separators[1].strip()) != (",", ":"):
            raise ValueError("separators must be a comma and a colon, with any spacing")
        if self.preamble < 0:
            raise ValueError("preamble must not be negative")
        if self.later_opening == "":
            raise ValueError("later_opening must not be empty: it is what begins another call")
        if self.after_calls:
            _require_apart("after_calls", self.after_calls, self.between_calls + self.opening(1))
        if self.tags:
            _require_apart("the end of a call", self.ending, self.tags.before_key)
        if self.before_answer:
            headers = (
                self.opener,
                self.before_answer,
                self.before_aside,
                self.thinking.opener if self.thinking else "",
            )
            for header, rival in combinations(filter(None, headers), 2):
                _require_apart("a header", header, rival)

    @property
    def ending(self) -> str:
        return self.after_arguments + self.closer

    @property
    def texts(self) -> tuple[str, ...]:
        """All the fixed text that a reply may hold."""
        call = (self.opening(0), self.opening(1), self.before_arguments, self.ending)
        texts = (*call, self.between_calls, self.after_calls, self.before_answer, self.before_aside)
        tags = self.tags
        return (*texts, tags.before_key, tags.before_value, tags.after_value) if tags else texts

    def opening(self, call: int) -> str:
        """What stands ahead of the tool's name in a reply's first call, or in a later one."""
        if call and self.later_opening is not None:
            return self.later_opening
        return self.opener + self.before_name

    def after_name(self, index: int) -> str:
        return self.before_arguments.replace(INDEX, str(index))

    def id_of(self, name: str, index: int) -> str | None:
        """The id that the model itself writes for a call, if it writes one."""
        return f"functions.{name}:{index}" if self.call_id == "indexed" else None

    def write_call(self, name: str, arguments: str, index: int = 0) -> str:
        """A whole reply of one call. `arguments` is JSON."""
        return self.write_calls([(name, arguments)], index)

    def write_calls(self, calls: list[tuple[str, str]], first_index: int = 0) -> str:
        written = (
            f"{self.opening(call)}{name}{self.after_name(first_index + call)}"
            f"{self._write_arguments(arguments)}{self.ending}"
            for call, (name, arguments) in enumerate(calls)
        )
        return self.between_calls.join(written) + self.after_calls

    def _write_arguments(self, arguments: str) -> str:
        if (tags := self.tags) is None:
            return arguments
        return "".join(
            f"{tags.before_key}{key}{tags.before_value}{self._write_value(value)}{tags.after_value}"
            for key, value in json.loads(arguments).items()
        )

    def _write_value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, separators=self.separators)


def _require_apart(what: str, text: str, rival: str) -> None:
    if text.startswith(rival) or rival.startswith(text):
        raise ValueError(f"{what}, {text!r}, cannot be told from {rival!r}, which may stand there")
