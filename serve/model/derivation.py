"""Works out a dialect from the text that a template writes for two calls.

That text is `opening NAME before_arguments ARGUMENTS middle NAME before_arguments ARGUMENTS tail`.
The middle and the tail both begin with the end of a call, and the middle ends as the opening does.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from serve.model.dialect import INDEX, Dialect, Notation, Tags, Thinking
from serve.model.marks import Marks
from serve.model.replies import CALLS, Call, Replies, write

_SEPARATORS = ((", ", ": "), (",", ":"), (",", ": "), (", ", ":"))
(_NAME, _ARGUMENTS), (_LATER_NAME, _) = CALLS
_OTHER_CALL: Call = (_LATER_NAME, {"first": "Text.", "third": 7})
_NOTATION = re.compile(
    r"(?s)(.*?)first([:=])(['\"]|<[^<>]+>)Argument\.\3(, ?)second\2\[1\4(?:2)\](.*)"
)
_TAGS = re.compile(r"(?s)(.*?)first(.*?)Argument\.(.*?)second(.*?)\[1(, ?)2\](.*)")

_Sampler = Callable[[dict[str, Any]], str]
"""Gives the template's text for a call with these arguments."""


class _Arguments(NamedTuple):
    """One way to read the text that follows the first name."""

    kind: str
    before: str
    after: str
    """All that follows the first call's arguments."""
    after_string: str
    """From the end of a last string to the end of the arguments."""
    separators: tuple[str, str]
    tags: Tags | None = None
    notation: Notation | None = None


def derive_dialect(replies: Replies, thinking: Thinking | None) -> Dialect | None:
    """None unless the dialect writes calls exactly as the template does."""

    def sample(arguments: dict[str, Any]) -> str:
        return replies.calls([(_NAME, arguments)], thinking)

    opening, _, text = replies.calls(probe_calls(replies), thinking).partition(_NAME)
    readings = *_as_json(text), *_as_notation(text, sample), *_as_tags(text, sample, replies.marks)
    for arguments in readings:
        for indexed in (True, False):
            with suppress(ValueError):  # The pieces make no dialect.
                dialect = _frame(opening, arguments, indexed, replies, thinking)
                if any(stop in dialect.opening(0) for stop in replies.stops):
                    return None  # The reply would end there.
                if dialect.numbers_calls == indexed and _holds(dialect, replies, thinking):
                    return dialect
    return None


def probe_calls(replies: Replies, dialect: Dialect | None = None) -> tuple[Call, ...]:
    several = replies.capabilities.parallel_calls and (dialect is None or dialect.parallel)
    return CALLS if several else CALLS[:1]


def _holds(dialect: Dialect, replies: Replies, thinking: Thinking | None) -> bool:
    """On other calls than it came from. Any numbers must run through the conversation."""
    calls = (_OTHER_CALL, CALLS[0], CALLS[1])[: 3 if dialect.parallel else 1]
    later = dialect.numbers_calls
    text = replies.calls(calls, thinking, dialect, after_a_call=later)
    return text.startswith(write(dialect, calls, past_calls=int(later)))


def _as_json(text: str) -> Iterator[_Arguments]:
    for separators in _SEPARATORS:
        before, found, after = text.partition(json.dumps(_ARGUMENTS, separators=separators))
        if found:
            yield _Arguments("json", before, after, '"}', separators)


def _as_notation(text: str, sample: _Sampler) -> Iterator[_Arguments]:
    if pieces := _NOTATION.match(text):
        before, after_key, quote, comma, after = pieces.groups()
        nested = sample({"first": {"inner": True}})
        notation = Notation(
            after_key,
            (quote, *{"'", '"'} - {quote}) if len(quote) == 1 else (quote,),
            python_literals="True" in sample({"first": True}),
            nested="bare" if "{inner" in nested else "json" if ": true" in nested else "quoted",
        )
        yield _Arguments("notation", before, after, quote, _with_colon(comma), notation=notation)


def _as_tags(text: str, sample: _Sampler, marks: Marks) -> Iterator[_Arguments]:
    if pieces := _TAGS.match(text):
        ahead, before_string, between, before_json, comma, rest = pieces.groups()
        before_key = marks.common_end(ahead, between).lstrip()
        before_value = marks.common_start(before_string, before_json)
        with suppress(ValueError):
            tags = Tags(
                before_key,
                before_value,
                after_value := between.removesuffix(before_key),
                python_literals=f"{before_json}True" in sample({"first": True}),
                before_string=before_string.removeprefix(before_value),
                before_json=before_json.removeprefix(before_value),
            )
            before, after = ahead.removesuffix(before_key), rest.removeprefix(after_value)
            yield _Arguments("tags", before, after, after_value, _with_colon(comma), tags)


def _with_colon(comma: str) -> tuple[str, str]:
    return comma, comma.replace(",", ":")


def _frame(
    opening: str, arguments: _Arguments, indexed: bool, replies: Replies, thinking: Thinking | None
) -> Dialect:
    marks, before_arguments = replies.marks, arguments.before
    middle, several, later_call = arguments.after.partition(_LATER_NAME)
    if indexed:
        opening, before_arguments = (t.replace("0", INDEX) for t in (opening, before_arguments))
        middle = middle.replace("1", INDEX)

    between, later_opening, after_calls = "", None, ""
    if several:
        tail = later_call.partition(f"Other.{arguments.after_string}")[2]
        shared = marks.common_end(middle, opening).lstrip()
        middle = middle.removesuffix(shared)
        ending = marks.common_start(middle, tail).rstrip()
        between = middle.removeprefix(ending)
        if shared != opening:  # All the calls stand in one section.
            later_opening, after_calls = shared, replies.without_ending(tail.removeprefix(ending))
    else:
        ending = replies.without_ending(middle)

    opener = _opener(opening, replies)
    closer = next((mark for mark in marks.control if ending.endswith(mark)), "")
    return Dialect(
        name=f"derived-{arguments.kind}",
        opener=opener,
        before_name=opening.removeprefix(opener),
        before_arguments=before_arguments,
        after_arguments=ending.removesuffix(closer),
        closer=closer,
        between_calls=between,
        separators=arguments.separators,
        later_opening=later_opening,
        after_calls=after_calls,
        parallel=bool(several),
        bare_openings=_bare_openings(opening, opener, replies),
        before_answer=replies.before_answer(thinking),
        tags=arguments.tags,
        notation=arguments.notation,
    )


def _bare_openings(opening: str, opener: str, replies: Replies) -> tuple[str, ...]:
    """Llama 4's marks stand around the text beside a call, so a model may well leave them out."""
    if not opener:
        return (opening,)
    turn = replies.turn(replies.calling(CALLS[:1]) | {"content": "Preamble."})
    bare = replies.marks.pattern.split(opening)[-1]
    return (bare,) if f"{opener}Preamble." in turn and bare.strip() else ()


def _opener(opening: str, replies: Replies) -> str:
    """As little as shows that a call is meant. Without a mark, it takes the tool's name too."""
    in_answers = replies.answer()[1]
    for mark in replies.marks.pattern.finditer(opening):
        opener = opening[: mark.end()]
        if opener.count("<") > opener.count(">"):  # The mark is only a part of a tag.
            opener = opening[: opening.find(">", mark.end()) + 1] or opener
        if opener not in in_answers:
            return opener
    return opening.rstrip() if opening.startswith("<") and INDEX not in opening else ""
