"""Reads from a model's chat template how the model writes its calls, thoughts and answers."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from serve.errors import StartupError
from serve.model.capabilities import ASK, PROBE_ARGUMENTS, PROBE_ID, PROBE_NAME, PROBE_TOOL
from serve.model.derivation import derive_dialect, probe_calls
from serve.model.dialect import A_SENTENCE_OR_TWO, Dialect, Thinking
from serve.model.families import DIALECTS, GENERIC, KNOWN_BY_HINT
from serve.model.marks import trailing_space
from serve.model.reasoning import find_thinking
from serve.model.replies import CALLS, THINKING_OFF, Replies, write

_BETWEEN_CALLS = ("", "\n", "\n\n", " ")
_SHOWN = 300
_PROMPT_END = 16  # Characters.


class UnknownSyntaxError(StartupError):
    pass


@dataclass(frozen=True)
class Detected:
    dialect: Dialect
    origin: str
    """Why it is this dialect, for people."""
    thinking: Thinking | None
    answer_tags: tuple[str, str]
    """What the template puts ahead of an answer and behind it, if anything."""
    space_before_call: dict[str, str]
    """By the end of a prompt: the white space that a call with no thought would follow."""


def detect(replies: Replies, wanted: str | None, own: tuple[Dialect, ...]) -> Detected:
    """`own` are the operator's dialects."""
    probed = find_thinking(replies)
    dialect, origin = _choose(replies, probed, wanted, own)
    thinking = _thinking_in(dialect, probed, dialect in own)
    marks = replies.marks
    tags = marks.leading(replies.before_answer(probed)), marks.leading(replies.answer()[1])
    ahead, behind = ("" if tag in "".join(dialect.texts) else tag for tag in tags)
    spaces = dict(_spaces_before_call(replies, dialect))
    return Detected(dialect, origin, thinking, (ahead, behind), spaces)


def _thinking_in(dialect: Dialect, probed: Thinking | None, is_own: bool) -> Thinking | None:
    has_parts = dialect.before_answer or dialect.after_answer
    if probed is None or (dialect.thinking and (is_own or has_parts)):
        return dialect.thinking
    after = probed.after.removesuffix(dialect.before_answer)
    # A call may differ from an answer only in the white space ahead of it.
    if probed.before_call is None or after.strip() or dialect.before_answer:
        return replace(probed, after=after, before_call=None)
    return replace(probed, before_call=probed.before_call.removesuffix(dialect.before_calls))


def _choose(
    replies: Replies, thinking: Thinking | None, wanted: str | None, own: tuple[Dialect, ...]
) -> tuple[Dialect, str]:
    known = {dialect.name: dialect for dialect in own}
    known |= {name: dialect for name, dialect in DIALECTS.items() if name not in known}
    if wanted in known and not known[wanted].in_template:
        return known[wanted], "named by --dialect"
    fitting = list(_fitting(replies, thinking, [d for d in known.values() if d.in_template], own))
    if wanted is None and not fitting:
        raise UnknownSyntaxError(_unknown_syntax(replies, thinking))
    if wanted is None:
        return fitting[0]
    for dialect, _ in fitting:
        if dialect.name == wanted:
            return dialect, "named by --dialect"
    way_out = f"leave the flag out to use {fitting[0][0].name}" if fitting else "use generic"
    if wanted not in known:
        raise StartupError(
            f"--dialect {wanted} is unknown; choose one of {', '.join(known)}, or {way_out}"
        )
    raise StartupError(
        f"--dialect {wanted} is not how this model's chat template writes calls; {way_out}"
    )


def _fitting(
    replies: Replies, thinking: Thinking | None, records: list[Dialect], own: tuple[Dialect, ...]
) -> Iterator[tuple[Dialect, str]]:
    """The best first. A record knows what no template shows, such as the model's usual slips."""
    template, capabilities = replies.template, replies.capabilities
    if capabilities.calls is None:
        lesson = template.probe([ASK], [PROBE_TOOL]) if capabilities.tools else ""
        taught = [record for record in records if _is_taught(record, lesson)]
        yield from ((record, "the template teaches the model this form") for record in taught)
        for hint, record in KNOWN_BY_HINT.items():
            if capabilities.tools and hint in template.source:
                yield record, f"the template writes no calls, and is known by its {hint!r}"
        if not (capabilities.tools or "tool_calls" in template.source):
            yield GENERIC, "the template knows no tools"
        return
    for record in records:
        if record in own and _stands_in_history(record, replies):
            yield record, "a record in the config file"
        elif alike := _spaced_alike(record, replies, thinking):
            yield alike, "a built-in record that writes the template's own text"
        elif record.signature and _stands_in_history(record, replies):
            yield record, "a built-in record, for a model that writes calls unlike its template"
    if derived := derive_dialect(replies, thinking):
        # Templates that show text beside a call are those of models that announce their calls.
        preamble = A_SENTENCE_OR_TWO * (capabilities.text_beside_calls and bool(derived.opener))
        yield replace(derived, preamble=preamble), "derived from the template"
    for record in records:
        if _stands_in_history(record, replies):
            yield record, "a built-in record whose call stands in the template's text"


def _spaced_alike(record: Dialect, replies: Replies, thinking: Thinking | None) -> Dialect | None:
    """The record, with the template's own white space between calls."""
    calls = probe_calls(replies, record)
    text = replies.calls(calls, thinking, record)
    if text.startswith(write(record, calls).lstrip()):
        return record
    for between in _BETWEEN_CALLS:
        with suppress(ValueError):
            spaced = replace(record, between_calls=between)
            if text.startswith(write(spaced, calls).lstrip()):
                return spaced
    return None


def _is_taught(dialect: Dialect, lesson: str) -> bool:
    marks = [dialect.opener, dialect.before_name, dialect.closer]
    marks += [dialect.tags.before_key] if dialect.tags else []
    # Templates describe a call loosely, so only the first word of each part is looked for.
    return all(word in lesson for mark in marks for word in mark.split()[:1])


def _stands_in_history(dialect: Dialect, replies: Replies) -> bool:
    form = replies.capabilities.calls
    assert form is not None
    exchange = form.exchange(call_id=dialect.id_of(PROBE_NAME, 0) or PROBE_ID)
    markup = replies.template.probe([ASK, *exchange], [PROBE_TOOL] * replies.capabilities.tools)
    if dialect.signature:
        return all(text.replace("{name}", PROBE_NAME) in markup for text in dialect.signature)
    # A template that takes arguments as text writes them with the spacing that it is given.
    separators = None if form.text_arguments else dialect.separators
    arguments = json.dumps(PROBE_ARGUMENTS, separators=separators)
    return dialect.write_call(PROBE_NAME, arguments) in markup


def _unknown_syntax(replies: Replies, thinking: Thinking | None) -> str:
    if replies.capabilities.calls:
        sample = replies.calls(probe_calls(replies), thinking)[:_SHOWN]
        fault = f"writes calls in a syntax that Callseal cannot follow: {sample!r}"
    elif replies.capabilities.tools:
        fault = "lists tools, but does not show how the model writes a call"
    else:
        fault = "reads `tool_calls`, but writes none for any conversation that was tried"
    return (
        f"the model's chat template {fault}. Describe the syntax under `dialects` in the config "
        "file, or pass --dialect generic to prompt the model in one that it was not trained on"
    )


def _spaces_before_call(replies: Replies, dialect: Dialect) -> Iterator[tuple[str, str]]:
    if not dialect.in_template or dialect.before_answer:
        return
    for options in ({}, THINKING_OFF):
        prompt = replies.prompt(**options)
        turn = replies.turn(replies.calling(CALLS[:1], dialect), **options)
        ahead, found, _ = turn.partition(dialect.opening(0))
        end = prompt[-_PROMPT_END:]
        if found and end.strip() and replies.marks.common_end(ahead.rstrip(), prompt.rstrip()):
            space, written = trailing_space(ahead), trailing_space(prompt)
            yield end, space.removeprefix(written) if space.startswith(written) else ""
