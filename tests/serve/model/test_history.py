"""Conversations as clients send them reach every family's model whole."""

import json
import random
import re
from itertools import count

import pytest

from serve.errors import ApiError
from serve.model.capabilities import NO_PARAMETERS
from serve.model.families import DIALECTS
from serve.request import Message, PastCall, Request, Tool
from tests.support.families import FAMILIES

every_family = pytest.mark.parametrize("name", FAMILIES)

LAMP = Tool("lamp", "Switch a lamp.", {"type": "object", "properties": {"on": {"type": "boolean"}}})
ASK = Message("user", "Lights!")


def calling(*calls, text="", reasoning=None):
    return Message("assistant", text, calls=tuple(PastCall(*c) for c in calls), reasoning=reasoning)


def result(call_id, text):
    return Message("tool", text, answers_call=call_id)


def in_order(text, *parts):
    return sorted(parts, key=text.index) == list(parts)


def disorderly(rng):
    """Roles in any order, results shuffled or missing, and arguments that are no JSON object."""
    numbers = count()

    def mark(kind="kept"):
        return f"{kind}{next(numbers)}."

    for _ in range(rng.randint(0, 7)):
        match rng.choice(["system", "user", "answer", "empty", "stray", "calls", "calls"]):
            case "system" | "user" as role:
                yield Message(role, mark())
            case "answer":
                yield Message("assistant", mark("said"), reasoning=rng.choice([None, "Hm."]))
            case "empty":
                yield Message("assistant", "")
            case "stray":
                yield result("unknown", mark())
            case "calls":
                forms = ['{"on": "%s"}', '{"on": "%s', '["%s"]']
                ids = [f"toolu_{n}" for n in range(rng.randint(1, 3))]
                calls = [(id_, "home.lamp-1", rng.choice(forms) % mark()) for id_ in ids]
                text, reasoning = rng.choice(["", mark("said")]), rng.choice([None, "Hm."])
                yield calling(*calls, text=text, reasoning=reasoning)
                yield from (result(i, mark()) for i in rng.sample(ids, rng.randint(0, len(ids))))
    yield Message("user", mark())


@every_family
def test_any_conversation_is_taken_and_nothing_is_lost(family, read, name):
    # Mistral's older template has no place for text between a user's message and a call.
    marks = re.compile(r"kept\d+\." if name == "mistral" else r"(?:kept|said)\d+\.")
    prompter = family(name)
    for seed in range(60):
        messages = tuple(disorderly(random.Random(seed)))
        text = read(prompter, Request(messages, (LAMP,) if seed % 2 else ()))
        assert sorted(marks.findall(text)) == sorted(marks.findall(repr(messages))), seed


@every_family
def test_the_tools_and_the_system_message_are_seen_after_a_result(family, read, name):
    history = (Message("system", "Be brief."), ASK, calling(("1", "lamp", "")), result("1", "On."))
    text = read(family(name), Request(history, (LAMP, Tool("bell"), Tool("horn", None, True))))
    assert [text.count(part) for part in ("Be brief.", "Switch a lamp.", "bell", "horn")] == [1] * 4


@pytest.mark.parametrize("name", [name for name, d in DIALECTS.items() if not d.signature])
def test_a_past_call_is_written_as_the_model_would_write_it(family, read, name):
    call = calling(("x", "lamp", '{"room":"Küche","at":[1,2]}'))
    expected = DIALECTS[name].write_call("lamp", '{"room": "Küche", "at": [1, 2]}')
    text = read(family(name), Request((ASK, call), (LAMP,)))
    assert expected in re.sub(r', "id": "call00000"|\[CALL_ID\]call00000', "", text)


@every_family
def test_results_are_put_in_the_order_of_their_calls(family, read, name):
    calls = calling(("a", "lamp", '{"room": "attic"}'), ("b", "lamp", '{"room": "cellar"}'))
    history = (ASK, calls, result("b", "Second."), result("a", "First."))
    text = read(family(name), Request(history, (LAMP,)))
    assert in_order(text, "attic", "First.", "Second.")
    assert in_order(text, "attic", "cellar", "Second.")


def test_a_family_with_one_call_a_turn_sees_each_result_under_its_tool(family, read):
    calls = calling(("a", "lamp", "{}"), ("b", "bell", "{}"))
    text = read(family("harmony"), Request((ASK, calls, result("b", "Rang"), result("a", "Lit"))))
    for tool, outcome in (("lamp", "Lit"), ("bell", "Rang")):
        assert f'{tool} to=assistant<|channel|>commentary<|message|>"{outcome}"' in text


def test_kimis_ids_count_the_calls_of_the_whole_conversation(family, read):
    first, second = calling(("call_0", "lamp", "{}")), calling(("call_0", "bell", "{}"))
    history = (ASK, first, result("call_0", "Lit"), second, result("call_0", "Rang"))
    text = read(family("kimi-k2"), Request(history))
    assert in_order(text, "From functions.lamp:0: Lit", "|>functions.bell:1", ".bell:1: Rang")


def test_a_result_that_comes_after_the_models_next_answer_stays_last(family, read):
    waiting = (ASK, calling(("1", "lamp", "{}")), Message("user", "Well?"))
    history = (*waiting, Message("assistant", "Wait."), result("1", "Lit"))
    assert in_order(read(family("hermes"), Request(history)), "Wait.", "Lit")


@every_family
def test_a_reply_that_the_client_split_up_is_read_as_one(family, read, name):
    lamp, bell = ("call_0", "lamp", "{}"), ("call_0", "bell", "{}")
    results = (result("call_0", "Lit"), result("call_0", "Rang"))
    split = (calling(lamp), calling(bell), Message("assistant", "One moment."))
    whole = calling(lamp, bell, text="One moment.")
    prompter = family(name)
    assert read(prompter, Request((ASK, *split, *results))) == read(
        prompter, Request((ASK, whole, *results))
    )


@every_family
@pytest.mark.parametrize("asked", [(), (ASK,)])
def test_the_system_message_is_seen_when_the_model_spoke_last(family, read, name, asked):
    history = (Message("system", "Never delete."), *asked, Message("assistant", "Working."))
    assert in_order(read(family(name), Request(history)), "Never delete.", "Working.")


@pytest.mark.parametrize("name", ["hermes", "harmony", "glm-4.7"])
def test_past_reasoning_is_passed_under_the_key_that_the_template_reads(family, read, name):
    call = calling(("1", "lamp", "{}"), text="One moment.", reasoning="It is dark.")
    text = read(family(name), Request((ASK, call, result("1", "Lit"))))
    assert in_order(text, "It is dark.", "One moment.", "Lit")


def test_a_schema_that_the_template_cannot_restate_is_shown_in_its_own_listing(
    family, read, caplog
):
    schema = {"type": "object", "properties": {"level": {"enum": [1, 2], "default": 1}}}
    prompter = family("harmony")
    text = read(prompter, Request((ASK,), (LAMP, Tool("dim", "Dim it.", schema))))
    listed = f"// Dim it. Its arguments fit this schema: {json.dumps(schema)}\ndim"
    usual = read(prompter, Request((ASK,), (LAMP,)))
    assert text.replace(listed + json.dumps(NO_PARAMETERS), "") == usual != text
    assert "fails on tool 'dim'" in caplog.text


def test_a_template_that_fails_only_beside_tools_never_gives_the_generic_prompt(family):
    picky = "{{ raise_exception('too late') if tools and messages | length > 9 }}"
    prompter = family(template=picky + FAMILIES["hermes"].template)
    with pytest.raises(ApiError, match="too late"):
        prompter.encode(Request((ASK, Message("assistant", "No.")) * 5, (LAMP,)))


NEEDS_A_QUESTION = (
    "{% for m in messages if m.role == 'user' and not m.content.startswith('<tool_response>') %}"
    "{% else %}{{ raise_exception('no question') }}{% endfor %}"
)


@pytest.mark.parametrize("system", [(), (Message("system", "Be brief."),)])
@pytest.mark.parametrize(
    "left",
    [
        (calling(("1", "lamp", "{}")), result("1", "Lit")),
        (result("1", "Lit"),),
        (Message("assistant", "Lit"),),
    ],
    ids=["call", "result", "answer"],
)
def test_a_history_that_was_trimmed_of_its_last_question_is_taken(family, read, system, left):
    for name, strict in (("qwen3-coder", NEEDS_A_QUESTION), ("mistral", "")):
        prompter = family(name, strict + FAMILIES[name].template)
        text = read(prompter, Request((*system, *left), (LAMP,)))
        assert all(part in text for part in ("Lit", *(message.text for message in system)))


@pytest.mark.parametrize("version", ["v3", "v7"])
def test_mistrals_own_templates_take_text_beside_a_past_call(family, read, version):
    from mistral_common.integrations.chat_templates.chat_templates import generate_chat_template
    from mistral_common.tokens.tokenizers.base import TokenizerVersion

    unused = (False, False, False, None, False, False, None, None, None)
    prompter = family("mistral", generate_chat_template(False, TokenizerVersion[version], *unused))
    call = (calling(("1", "lamp", "{}"), text="One moment."), result("1", "Lit"))
    for between in ((), (Message("assistant", "Well."),)):
        history = (ASK, *between, *call, Message("assistant", "Done."), Message("user", "Thanks."))
        text = read(prompter, Request(history, (LAMP,)))
        assert in_order(text, "Lights!", '[TOOL_CALLS][{"name": "lamp"', "Lit", "Done.", "Thanks.")


def test_a_system_message_may_stand_alone(family, read):
    assert "Greet." in read(family("mistral"), Request((Message("system", "Greet."),)))
