"""Dialects, thinking and efforts that are worked out from a template."""

from dataclasses import astuple, replace
from typing import get_args

import pytest

from serve.errors import StartupError
from serve.model.derivation import derive_dialect
from serve.model.families import DIALECTS
from serve.model.replies import CALLS, write
from serve.request import Message, PastCall, ReasoningEffort, Request, Tool
from tests.support.families import FAMILIES
from tests.support.families.derived import DERIVED, chat_template

HELLO = (Message("user", "Hello."),)
LAMP = Tool("lamp", "Switch a lamp.", {"type": "object", "properties": {"on": {"type": "boolean"}}})
LIT = (
    *HELLO,
    Message("assistant", "", calls=(PastCall("1", "lamp", '{"on":true}'),)),
    Message("tool", "Lit.", answers_call="1"),
)
HERMES_CALL = (
    '<tool_call>\n{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n</tool_call>'
)
# These write no calls, write them unlike their models, or have a syntax that needs a record.
NOT_DERIVED = ("generic", "harmony", "llama4", "kimi-k2", "kimi-k3", "minimax-m3")
PLAIN = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}<|assistant|>"


@pytest.mark.parametrize("name", DERIVED)
def test_a_new_family_needs_no_record(family, name):
    dialect = family(name).dialect
    assert dialect.name.startswith("derived")
    assert write(dialect, [("lamp", {"room": "attic", "level": 2}), ("bell", {})]) == (
        DERIVED[name].calls
    )


@pytest.mark.parametrize("name", [name for name in DIALECTS if name not in NOT_DERIVED])
def test_derivation_agrees_with_the_written_records(family, name):
    prompter, record = family(name), DIALECTS[name]
    derived = derive_dialect(prompter.replies, prompter.thinking)
    calls = CALLS if record.parallel else CALLS[:1]
    assert write(derived, calls) == write(record, calls).lstrip()
    assert derived.opener == record.forced_opener.lstrip()
    assert derived.tags == (record.tags and replace(record.tags, no_arguments=""))
    assert derived.parallel == record.parallel


def test_a_record_takes_the_templates_own_space_between_calls(family):
    dialect = family(template=chat_template(HERMES_CALL)).dialect
    assert (dialect.name, dialect.between_calls) == ("hermes", "")


def test_a_record_does_not_fit_a_template_that_wraps_its_calls(family):
    call = "{{ '<calls>' if first }}" + HERMES_CALL + "{{ '</calls>' if last }}"
    dialect = family(template=chat_template(call)).dialect
    assert (dialect.opener, dialect.after_calls) == ("<calls>", "</calls>")


def test_arguments_are_passed_as_text_to_a_template_that_would_print_a_dict(family, read):
    prompter = family(template=chat_template(HERMES_CALL.replace(" | tojson", "")))
    assert '"arguments": {"on": true}' in read(prompter, Request(LIT, (LAMP,)))


@pytest.mark.parametrize(
    "call",
    [
        "<run>{{ f.name }}{% for k, v in f.arguments | items %}<{{k}}>{{v}}</{{k}}>{% endfor %}",
        "<run>{{ f.name }} {{ f.arguments | tojson(indent=2) }}</run>",
        "<run>{{ f.name }} {{ f.arguments | tojson }} {{ f.name }}</run>",
        "<run {{ loop.index }}>{{ f.name }} {{ f.arguments | tojson }}</run>",
        "<run>{{ f.arguments | tojson }} to {{ f.name }}</run>",
        "<|im_end|><run>{{ f.name }} {{ f.arguments | tojson }}</run>",
    ],
    ids=["keys as tags", "indented", "name twice", "numbered", "name last", "ends the turn"],
)
def test_a_syntax_that_cannot_be_followed_stops_the_start_up(family, call):
    with pytest.raises(StartupError, match=r"cannot follow: .*<run.*--dialect generic"):
        family(template=chat_template(call))
    assert family(template=chat_template(call), dialect="generic").dialect.name == "generic"


@pytest.mark.parametrize("ahead", ["{{ tools | tojson }}", "{{ messages[0].tool_calls }}"])
def test_a_template_for_tools_that_shows_no_call_stops_the_start_up(family, ahead):
    with pytest.raises(StartupError, match="--dialect generic"):
        family(template=ahead + PLAIN)


@pytest.mark.parametrize(
    ("ahead", "name", "call"),
    [
        (
            "{% if tools %}{{ tools | tojson }} Begin with <|tool_call|>.{% endif %}",
            "granite-3",
            '<|tool_call|>[{"name": "lamp", "arguments": {"on": true}}]',
        ),
        (
            "{% if tools %}List of tools: {{ tools | tojson }}{% endif %}",
            "lfm2",
            "<|tool_call_start|>[lamp(on=True)]<|tool_call_end|>",
        ),
        (
            "{% if messages[0].tools %}<|tool|>{{ messages[0].tools }}<|/tool|>{% endif %}",
            "phi-4-mini",
            '<|tool_call|>[{"name": "lamp", "arguments": {"on": true}}]<|/tool_call|>',
        ),
    ],
)
def test_a_family_whose_template_drops_calls_is_known_by_a_hint(family, read, ahead, name, call):
    prompter = family(template=ahead + PLAIN)
    text = read(prompter, Request(LIT, (LAMP,)))
    assert (prompter.dialect.name, text.count("Switch a lamp.")) == (name, 1)
    assert text.endswith(f"<|assistant|>{call}<|tool|>Lit.<|assistant|>")


@pytest.mark.parametrize(
    "template",
    [
        "{% for t in tools %}{{ t | tojson }}{% endfor %}" + FAMILIES["hermes"].template,
        "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}{% endfor %}",
    ],
    ids=["loops over tools", "loops over parts"],
)
def test_a_template_gets_a_question_in_the_form_that_it_reads(family, read, template):
    assert "Hello." in read(family(template=template), Request(HELLO))


@pytest.mark.parametrize(
    ("parts", "thinking"),
    [
        ({"thought": "<a>\n…\n</a>\n"}, ("<a>", "</a>", "\n", None)),
        ({"thought": "<|part>thought\n…\n<part|>"}, ("<|part>thought\n", "<part|>", "", None)),
        (
            {"thought": "<|o|>think<|s|>…<|c|>", "answer": "<|o|>say<|s|>…"},
            ("<|o|>think<|s|>", "<|c|>", "", None),
        ),
        ({"thought": "…\nSo:\n", "prompt": "Steps:\n"}, ("Steps:", "So:", "\n", None)),
        ({"prompt": "<reasoning>\n"}, ("<reasoning>", "</reasoning>", "", None)),
        (
            {"prompt": "{% if not thinking %}<thought></thought>\n{% endif %}"},
            ("<thought>", "</thought>", "\n", None),
        ),
        ({}, None),
    ],
)
def test_thinking_is_found_whatever_its_tags(family, parts, thinking):
    call = "<run>{{ f.name }} {{ f.arguments | tojson }}</run>"
    found = family(template=chat_template(call, **parts)).thinking
    assert (found and astuple(found)[:3]) == (thinking and thinking[:3])


def test_content_that_a_template_prints_whole_is_no_thinking(family):
    template = PLAIN.replace(
        "m.content", "m.content if m.content is string else m.content | tojson"
    )
    assert family(template=template).thinking is None


@pytest.mark.parametrize(
    ("level", "told"),
    [
        ("'High' if reasoning_effort == 'high' else 'max'", "High High High High High max max"),
        ("{'high': 'B', 'max': 'C'}.get(reasoning_effort, 'A')", "A A A A B B C"),
        ("'Low' if reasoning_effort == 'low' else 'high'", "Low Low Low high high high high"),
        ("thinking_effort", "low low low medium high high high"),
    ],
)
def test_effort_levels_keep_their_order(family, read, level, told):
    prompter = family(template=f"{{{{ {level} }}}} {PLAIN}")
    requests = (Request(HELLO, reasoning_effort=effort) for effort in get_args(ReasoningEffort))
    assert [read(prompter, request).split()[0] for request in requests] == told.split()
