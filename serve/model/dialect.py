"""The record that describes how a model writes its calls and its thinking."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from pydantic import ConfigDict, with_config

from serve.model.arguments import (
    JSON_LITERALS,
    PYTHON_LITERALS,
    ArgumentSyntax,
    ElementSyntax,
    Quote,
    Style,
)

INDEX = "{index}"
A_SENTENCE_OR_TWO = 64  # Tokens.

_NO_OTHER_KEYS = ConfigDict(extra="forbid")

Pack = Callable[[str], bytes]


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Tags:
    """Arguments written one by one: strings as they are, and other values as JSON."""

    before_key: str
    before_value: str
    after_value: str
    python_literals: bool = False
    """Whether `True`, `False` and `None` stand for JSON's literals."""
    before_string: str = ""
    before_json: str = ""
    """If the tags say whether a value is a string, one of these follows `before_value`. The second
    may hold `{type}`, for JSON's name of the value's type."""
    no_arguments: str = ""
    """White space that the model may write in a call that has none."""

    def __post_init__(self) -> None:
        _require_text(self, "before_key", "before_value", "after_value")
        if self.before_string or self.before_json:
            _require_apart("before_string", self.before_string, self.before_json)
        if self.no_arguments.strip():
            raise ValueError("no_arguments must be white space")

    @property
    def texts(self) -> tuple[str, ...]:
        kinds = filter(None, (self.before_string, self.before_json))
        return (self.before_key, self.before_value, *kinds, self.after_value)

    def styles(self, pack: Pack, separators: tuple[str, str]) -> tuple[Style, None]:
        after = pack(self.after_value)
        top = Style(
            keys=(Quote(pack(self.before_key), pack(self.before_value)),),
            strings=(Quote(pack(self.before_string), after),),
            others=Quote(pack(self.before_json), after),
            literals=(JSON_LITERALS, *[PYTHON_LITERALS] * self.python_literals),
        )
        return top, None


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Notation:
    """Arguments in a language like JSON, but with bare keys and quotes of its own."""

    after_key: str
    quotes: tuple[str, ...]
    """Either Python's, which have its escapes, or one tag. The first is the usual one."""
    python_literals: bool = False
    """Whether `True`, `False` and `None` are the usual literals. JSON's are always read."""
    line_breaks: bool = False
    """Whether one may stand unescaped between Python's quotes."""
    nested: Literal["bare", "quoted", "json"] = "bare"
    """Whether an inner object's keys are bare too. `json` is `quoted`, with JSON's spellings as
    the usual ones."""
    sorted_keys: bool = False
    """Whether the template writes keys in alphabetical order. Any order is read."""

    def __post_init__(self) -> None:
        if len(self.after_key) != 1 or self.after_key not in ":=":
            raise ValueError("after_key must be a colon or an equals sign")
        in_python = sorted(self.quotes) in (['"'], ["'"], ['"', "'"])
        if not (in_python or (len(self.quotes) == 1 and self.quotes[0].startswith("<"))):
            raise ValueError("quotes must be one or both of Python's, or one tag such as <q>")

    @property
    def texts(self) -> tuple[str, ...]:
        return self.quotes

    def styles(self, pack: Pack, separators: tuple[str, str]) -> tuple[Style, Style]:
        controls = b"\t" + b"\n" * self.line_breaks
        quotes = tuple(
            Quote(mark, mark, "python", controls) if mark in b"'\"" else Quote(mark, mark)
            for mark in map(pack, self.quotes)
        )
        top = Style(
            keys=(Quote(closer=self.after_key.encode()),),
            strings=quotes,
            comma=separators[0].encode(),
            literals=(*[PYTHON_LITERALS] * self.python_literals, JSON_LITERALS),
        )
        if self.nested == "bare":
            return top, top
        literals = top.literals
        if self.nested == "json":
            quotes, literals = tuple(sorted(quotes)), literals[::-1]
        colon = separators[1].encode()
        return top, replace(top, keys=quotes, strings=quotes, colon=colon, literals=literals)


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Elements:
    """Arguments as XML elements that are named after their keys, and nest as the values do."""

    mark: str
    """The control token ahead of each tag."""
    item: str = "item"

    def __post_init__(self) -> None:
        _require_text(self, "mark", "item")

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.mark,)

    def syntax(self, pack: Pack, lead: bytes, ending: bytes) -> ElementSyntax:
        top = Style(keys=(Quote(pack(f"{self.mark}<"), b">"),), strings=(Quote(),))
        return ElementSyntax(top, None, lead, ending, item=self.item.encode())


@with_config(_NO_OTHER_KEYS)
@dataclass(frozen=True)
class Thinking:
    opener: str
    closer: str
    after: str = ""
    """What the model always writes between the closer and its answer."""
    before_call: str | None = None
    """Stands for `after` ahead of a call."""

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
    """It and the text before a name may hold `{index}`: the call's number."""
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
    optional_opener: bool = False
    """Whether the template leaves the opener out. It is then recognised, and never forced."""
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
    notation: Notation | None = None
    before_calls: str = ""
    """White space that the template writes ahead of the opener. A call may come without it."""
    elements: Elements | None = None
    after_answer: str = ""
    """Text by which an answer ends, ahead of the token that ends the turn."""
    numbering: Literal["conversation", "reply"] = "conversation"
    """Whether calls are numbered through the conversation from 0, or in each reply from 1."""

    def __post_init__(self) -> None:
        _require_text(self, "name")
        if self.opener or not self.bare_openings:
            _require_text(self, "opener")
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
        if self.before_calls and (self.before_calls.strip() or self.later_opening is None):
            raise ValueError("before_calls must be white space, and needs later_opening")
        if self.preamble < 0:
            raise ValueError("preamble must not be negative")
        if self.later_opening == "" and not (self.between_calls and self.after_calls):
            raise ValueError("later_opening must not be empty: it is what begins another call")
        if self.after_calls:
            _require_apart("after_calls", self.after_calls, self.between_calls + self.opening(1))
        if self.tags:
            _require_apart("the end of a call", self.ending, self.tags.before_key)
        if self.notation and (self.tags or not self.ending.startswith((")", "}"))):
            raise ValueError("with a notation, after_arguments must be ) or }, and tags unset")
        if self.elements and (self.tags or self.notation):
            raise ValueError("with elements, tags and notation must be unset")
        if self.after_answer:
            _require_apart("after_answer", self.after_answer, self.opener or "\0")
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
    def writes_json(self) -> bool:
        return not (self.tags or self.notation or self.elements)

    def argument_syntax(self, pack: Pack = str.encode) -> ArgumentSyntax | None:
        """None for JSON."""
        lead = self.before_arguments.rpartition(INDEX)[2]
        if self.elements:
            return self.elements.syntax(pack, pack(lead), pack(self.ending))
        if (record := self.tags or self.notation) is None:
            return None
        top, nested = record.styles(pack, self.separators)
        blank = self.tags.no_arguments.encode() if self.tags else b""
        sorts = bool(self.notation and self.notation.sorted_keys)
        return ArgumentSyntax(top, nested, pack(lead), pack(self.ending), blank, sorts)

    @property
    def forced_opener(self) -> str:
        return "" if self.optional_opener else self.before_calls + self.opener

    @property
    def ending(self) -> str:
        return self.after_arguments + self.closer

    @property
    def texts(self) -> tuple[str, ...]:
        """All the fixed text that a reply may hold."""
        call = (self.opener, self.opening(0), self.opening(1), self.before_arguments, self.ending)
        texts = (*call, self.between_calls, self.after_calls, self.before_answer, self.before_aside)
        record = self.tags or self.notation or self.elements
        return (*texts, self.after_answer, *self.bare_openings, *(record.texts if record else ()))

    @property
    def numbers_calls(self) -> bool:
        return INDEX in self.before_name + self.before_arguments + (self.later_opening or "")

    def first_index(self, past_calls: int) -> int:
        """The number of a reply's first call."""
        return past_calls if self.numbering == "conversation" else 1

    def opening(self, call: int, first_index: int = 0) -> str:
        """What stands ahead of the tool's name in a reply's first call, or in a later one."""
        first = self.forced_opener + self.before_name
        text = self.later_opening if call and self.later_opening is not None else first
        return text.replace(INDEX, str(first_index + call))

    def after_name(self, index: int) -> str:
        return self.before_arguments.replace(INDEX, str(index))

    def id_of(self, name: str, index: int) -> str | None:
        """The id that the model itself writes for a call, if it writes one."""
        return f"functions.{name}:{index}" if self.call_id == "indexed" else None

    def write_call(self, name: str, arguments: str) -> str:
        """A whole reply of one call. `arguments` is JSON."""
        return self.write_calls([(name, arguments)])

    def write_calls(self, calls: list[tuple[str, str]], past_calls: int = 0) -> str:
        first_index = self.first_index(past_calls)
        written = (
            f"{self.opening(call, first_index)}{name}{self.after_name(first_index + call)}"
            f"{self._write_arguments(arguments)}{self.ending}"
            for call, (name, arguments) in enumerate(calls)
        )
        return self.between_calls.join(written) + self.after_calls

    def _write_arguments(self, arguments: str) -> str:
        if (syntax := self.argument_syntax()) is None:
            return arguments
        parsed = json.loads(arguments, object_pairs_hook=_sorted if syntax.sorted_keys else None)
        usual = json.dumps(parsed, ensure_ascii=False, separators=self.separators)
        return syntax.write(usual.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def _sorted(members: list[tuple[str, object]]) -> dict[str, object]:
    return dict(sorted(members, key=lambda member: member[0].lower()))


def _require_apart(what: str, text: str, rival: str) -> None:
    if text.startswith(rival) or rival.startswith(text):
        raise ValueError(f"{what}, {text!r}, cannot be told from {rival!r}, which may stand there")
