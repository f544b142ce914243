"""Reshapes a conversation until a template with these capabilities takes it and shows all of it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile

from serve.model.capabilities import CallForm, TemplateCapabilities
from serve.model.dialect import Dialect
from serve.model.generic_prompt import ChatMessage, as_tool_response
from serve.model.template import chat_call
from serve.model.turns import Call, Turn, paragraphs

# For templates that insist on a turn where the conversation has none.
_OPENING = Turn("user", "(The conversation begins.)")
_ACKNOWLEDGEMENT = Turn("assistant", "Noted.")


def write_history(
    turns: list[Turn], instructions: str, capabilities: TemplateCapabilities, dialect: Dialect
) -> list[ChatMessage]:
    """`instructions` go behind the opening system messages."""
    form = capabilities.calls if dialect.in_template else None
    # A system message that stands alone becomes the user's, where the template needs one.
    has_user = "user" in (roles := {turn.role for turn in turns}) or roles <= {"system"}
    turns = [_without_tool_role(turn) for turn in turns]
    if form is None:
        turns = list(_fold(turns, dialect, dialect.in_template and capabilities.results))
    turns = _place_system(turns, instructions, capabilities)
    if not (has_user or capabilities.without_user):
        turns = _with_a_user(turns)
    if not capabilities.empty_answers:
        turns = [turn for turn in turns if turn.text or turn.calls or turn.role != "assistant"]
    if form is None or not (capabilities.repeated_roles and capabilities.text_before_calls):
        turns = _join_neighbours(turns)
    turns = list(_fill_gaps(turns, capabilities))
    return [
        message
        for turn in turns
        for part in _split(turn, capabilities)
        for message in _messages(part, form, capabilities, dialect)
    ]


def reshapings(capabilities: TemplateCapabilities, dialect: Dialect) -> list[str]:
    """What `write_history` does to a conversation, in words."""
    native = capabilities.calls is not None and dialect.in_template
    changes = {
        "Tools are listed in the system message.": not (capabilities.tools and dialect.in_template),
        "Past calls are written into the text of messages.": not native,
        "Each past call gets a turn of its own.": native and not capabilities.parallel_calls,
        "Text beside a past call gets a turn of its own.": native
        and not capabilities.text_beside_calls
        and capabilities.text_before_calls,
        "Text beside a past call is left out.": native
        and not (capabilities.text_beside_calls or capabilities.text_before_calls),
        "A system message becomes a user's.": not capabilities.system,
        "A late system message becomes a user's.": capabilities.system
        and not capabilities.late_system,
        "Neighbours of one role are joined.": not (
            native and capabilities.repeated_roles and capabilities.text_before_calls
        ),
        "Empty answers are left out.": not capabilities.empty_answers,
        "A missing first user message is filled in.": not (
            capabilities.assistant_first and capabilities.without_user
        ),
        "A missing answer after results is filled in.": native
        and not capabilities.user_after_results,
    }
    return [change for change, applies in changes.items() if applies]


def _fold(turns: list[Turn], dialect: Dialect, tool_role: bool) -> Iterator[Turn]:
    """Writes calls and results as the text of plain messages."""
    past_calls = 0
    for turn in turns:
        if not turn.calls:
            yield turn
            continue
        calls = [(call.name, _json(call, dialect, dialect.writes_json)) for call in turn.calls]
        space = "" if dialect.between_calls.strip() else dialect.between_calls
        text = space.join(filter(None, (turn.text, dialect.write_calls(calls, past_calls))))
        past_calls += len(calls)
        yield replace(turn, text=text, calls=[])
        results = (Turn("tool", call.result) for call in turn.calls if call.result is not None)
        yield from results if tool_role else map(_without_tool_role, results)


def _without_tool_role(turn: Turn) -> Turn:
    return Turn("user", as_tool_response(turn.text)) if turn.role == "tool" else turn


def _place_system(
    turns: list[Turn], instructions: str, capabilities: TemplateCapabilities
) -> list[Turn]:
    leading = list(takewhile(lambda turn: turn.role == "system", turns))
    rest = turns[len(leading) :]
    if not (capabilities.system and capabilities.late_system):
        rest = [replace(turn, role="user") if turn.role == "system" else turn for turn in rest]
    if not leading and not instructions:
        return rest
    system = Turn("system", paragraphs((*(turn.text for turn in leading), instructions)))
    loses_it = rest and rest[-1].role != "user" and not capabilities.system_before_results
    if capabilities.system and (rest or capabilities.system_alone) and not loses_it:
        return [system, *rest]
    if rest and rest[0].role == "user":
        return [system.joined(rest[0]), *rest[1:]]
    return [replace(system, role="user"), *rest]


def _with_a_user(turns: list[Turn]) -> list[Turn]:
    """For a history that was trimmed. A result that stands in a user's message does not count."""
    start = int(bool(turns) and turns[0].role == "system")
    return [*turns[:start], _OPENING, *turns[start:]]


def _join_neighbours(turns: list[Turn]) -> list[Turn]:
    joined: list[Turn] = []
    for role, group in groupby(turns, lambda turn: turn.role):
        if role == "tool":
            joined += group
            continue
        run = []
        for turn in (neighbours := list(group)):
            run.append(turn.text)
            if turn.calls or turn is neighbours[-1]:  # Results stand between a call and the next.
                joined.append(replace(turn, text=paragraphs(run)))
                run = []
    return joined


def _fill_gaps(turns: list[Turn], capabilities: TemplateCapabilities) -> Iterator[Turn]:
    needs_opening = not capabilities.assistant_first
    after_calls = False
    for turn in turns:
        if turn.role != "system":
            if needs_opening and turn.role == "assistant":
                yield _OPENING
            if after_calls and turn.role == "user" and not capabilities.user_after_results:
                yield _ACKNOWLEDGEMENT
            needs_opening, after_calls = False, bool(turn.calls)
        yield turn


def _split(turn: Turn, capabilities: TemplateCapabilities) -> Iterator[Turn]:
    if turn.calls and turn.text:
        if not capabilities.reasoning_beside_text:
            turn = replace(turn, text=paragraphs((turn.reasoning, turn.text)), reasoning=None)
        if not capabilities.text_beside_calls:
            if capabilities.text_before_calls:
                yield replace(turn, calls=[])
            turn = replace(turn, text="")
    if capabilities.parallel_calls or not turn.calls:
        yield turn
    else:
        yield replace(turn, calls=turn.calls[:1])
        yield from (Turn(turn.role, "", turn.name, calls=[call]) for call in turn.calls[1:])


def _messages(
    turn: Turn, form: CallForm | None, capabilities: TemplateCapabilities, dialect: Dialect
) -> Iterator[ChatMessage]:
    optional = {"name": turn.name, capabilities.reasoning_key: turn.reasoning}
    message: ChatMessage = {"role": turn.role, "content": turn.text}
    message |= {key: value for key, value in optional.items() if value}
    if form is None or not turn.calls:
        yield message
        return
    calls = []
    for call in turn.calls:
        if form.text_arguments:
            calls.append(chat_call(call.id, call.name, _json(call, dialect, True)))
        else:
            calls.append(
                chat_call(call.id, call.name, _arguments(call, capabilities.broken_arguments))
            )
    yield message | {"content": turn.text or form.no_content, "tool_calls": calls}
    for call in turn.calls:
        if call.result is not None:
            result = {"role": "tool", "content": call.result}
            yield result | {"name": call.name, "tool_call_id": call.id}


def _arguments(call: Call, may_be_broken: bool) -> object:
    is_usable = may_be_broken or isinstance(call.arguments, dict)
    return call.arguments if is_usable else {"arguments": call.arguments}


def _json(call: Call, dialect: Dialect, may_be_broken: bool) -> str:
    arguments = _arguments(call, may_be_broken)
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, ensure_ascii=False, separators=dialect.separators)
