"""Detection, thinking and template options, for each family's template."""

import re
from dataclasses import replace

import pytest
import yaml

from serve.config import SharedConfig
from serve.errors import ApiError, StartupError
from serve.model.dialect import Dialect, Thinking
from serve.model.families import DIALECTS, HERMES
from serve.request import Message, PastCall, PromptOptions, Request, Tool
from tests.support.families import FAMILIES
from tests.support.models import GRANITE

HELLO = (Message("user", "Hello."),)
LAMP = Tool("lamp", "Switch a lamp.", {"type": "object", "properties": {"on": {"type": "boolean"}}})
BRACES = Dialect("braces", "<<call>>", "", " with ", "", "<</call>>", "\n")
BRACES_TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
    "<<call>>{{ c.function.name }} with {{ c.function.arguments | tojson }}<</call>>"
    "{% endfor %}{% endfor %}"
)
TEACHING_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}"
    'Write <tool_call>{"name": NAME, "arguments": OBJECT}</tool_call>{% endif %}'
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
)


def test_every_dialect_has_a_family():
    assert FAMILIES.keys() == DIALECTS.keys()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_template_fits_its_own_dialect_and_no_other(family, name):
    assert family(name).dialect is DIALECTS[name]
    assert family(name, dialect=name).dialect is DIALECTS[name]
    for other in DIALECTS.keys() - {name, "generic"}:
        with pytest.raises(StartupError, match=f"--dialect {other} is not how .* to use {name}$"):
            family(name, dialect=other)


COLOUR = {"type": "string", "description": "The colour, in one word."}
LIT = (
    *HELLO,
    Message("assistant", "", calls=(PastCall("1", "lamp", "{}"),)),
    Message("tool", "It is on.", answers_call="1"),
)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("messages", [HELLO, LIT], ids=["user", "result"])
def test_a_format_is_shown_but_not_while_the_model_may_call(family, read, name, messages):
    prompter, plain = family(name), Request(messages, answer_schema=COLOUR)
    assert COLOUR["description"] in read(prompter, plain)
    assert prompter.count(plain) == len(prompter.encode(plain))
    both = replace(plain, tools=(LAMP,))
    assert prompter.encode(both) == prompter.encode(replace(both, answer_schema=None))
    assert COLOUR["description"] in prompter._hf_tokenizer.decode(prompter.encode_with_format(both))


@pytest.mark.parametrize("words", [600, 2000])
def test_a_format_that_would_crowd_out_the_answer_is_not_shown(make_prompter, words):
    prompter, schema = make_prompter(context=1024), {"description": " word" * words}
    assert prompter.encode(Request(HELLO, answer_schema=schema)) == prompter.encode(Request(HELLO))


def test_an_unknown_dialect_is_refused_with_the_known_ones(family):
    with pytest.raises(StartupError, match=r"lama is unknown; choose one of braces, .*llama3"):
        family("llama3", dialect="lama", dialects=(BRACES,))


def test_an_operators_dialect_is_tried_first(family):
    assert family(template=BRACES_TEMPLATE).dialect.name == "derived-json"
    assert family(template=BRACES_TEMPLATE, dialects=(BRACES,)).dialect is BRACES
    assert family("llama3", dialects=(BRACES,)).dialect.name == "llama3"
    single = replace(HERMES, parallel=False)
    assert family("hermes", dialect="hermes", dialects=(single,)).dialect is single


def test_a_template_that_only_teaches_calls_gets_past_ones_written_in(family, read):
    prompter = family(template=TEACHING_TEMPLATE)
    call = Message("assistant", "", calls=(PastCall("1", "lamp", '{"on":true}'),))
    text = read(prompter, Request((*HELLO, call), (LAMP,)))
    assert prompter.dialect is HERMES
    assert HERMES.write_call("lamp", '{"on": true}') in text
    assert text.count("Switch a lamp.") == 1


def test_a_model_with_a_second_template_for_tools_sees_its_calls_under_both(family, read):
    templates = {"default": FAMILIES["generic"].template, "tool_use": FAMILIES["llama3"].template}
    prompter = family(template=templates)
    call = Message("assistant", "", calls=(PastCall("1", "lamp", '{"on":true}'),))
    for tools in ((), (LAMP,)):
        text = read(prompter, Request((*HELLO, call), tools))
        assert '{"name": "lamp", "parameters": {"on": true}}' in text


@pytest.mark.parametrize(
    ("name", "thinking"),
    [
        ("hermes", Thinking("<think>", "</think>", "\n\n")),
        ("mistral-v11", Thinking("[THINK]", "[/THINK]")),
        ("harmony", DIALECTS["harmony"].thinking),
        ("llama3", None),
    ],
)
def test_a_model_thinks_if_its_template_says_so(family, name, thinking):
    assert family(name).thinking == thinking


def test_granite_has_the_tags_and_does_not_think(make_prompter, load_tokenizer):
    assert "<think>" in load_tokenizer(GRANITE)[1].control_ids
    assert make_prompter(GRANITE).thinking is None


@pytest.mark.parametrize(
    ("name", "effort", "options", "ending"),
    [
        ("glm-4.7", None, {}, "<think>"),
        ("glm-4.7", "none", {}, "</think>"),
        ("glm-4.7", "none", {"enable_thinking": True}, "<think>"),
        ("glm-4.7", "high", {"thinking": False}, "</think>"),
        ("deepseek-v3.1", None, {}, "</think>"),
        ("deepseek-v3.1", "low", {}, "<think>"),
        ("deepseek-v3.1", None, {"enable_thinking": True}, "<think>"),
    ],
)
def test_thinking_is_switched_by_effort_or_by_option(family, read, name, effort, options, ending):
    request = Request(HELLO, reasoning_effort=effort, template_options=options)
    assert read(family(name), request).endswith(ending)


@pytest.mark.parametrize(
    ("effort", "level"), [(None, "medium"), ("none", "low"), ("high", "high"), ("max", "high")]
)
def test_an_effort_becomes_the_nearest_usual_level(family, read, effort, level):
    request = Request(HELLO, reasoning_effort=effort)
    assert f"Reasoning: {level}\n" in read(family("harmony"), request)


@pytest.mark.parametrize("effort", ["none", "minimal", "medium", "max"])
def test_an_effort_that_the_template_refuses_becomes_one_that_it_takes(family, read, effort):
    text = read(family("mistral-v11"), Request(HELLO, reasoning_effort=effort))
    assert ("[THINK]" in text) == (effort != "none")


@pytest.mark.parametrize("name", ["messages", "tools", "chat_template", "tokenize", "eos_token"])
def test_an_option_cannot_replace_what_the_server_sets(family, name):
    with pytest.raises(ApiError, match=f"'{name}' is set by the server") as refusal:
        family("hermes").encode(Request(HELLO, template_options={name: "{{ 1 }}"}))
    assert refusal.value.status == 400


@pytest.mark.parametrize("name", FAMILIES)
def test_the_response_format_is_not_in_the_prompt(family, name):
    prompter, request = family(name), Request(HELLO, (LAMP,))
    formatted = replace(request, answer_schema={"type": "object", "required": ["verdict"]})
    assert prompter.encode(formatted) == prompter.encode(request)


def test_the_manuals_example_of_a_dialect_is_detected(family, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "models.md").read_text()
    example = re.search(r"```yaml\n(dialects:.*?)```", manual, re.DOTALL)[1]
    own = SharedConfig.model_validate(yaml.safe_load(example)).dialects
    template = BRACES_TEMPLATE.replace("<<call>>", "<call>").replace(" with ", "(")
    prompter = family(template=template.replace("<</call>>", ")</call>"), dialects=own)
    assert prompter.dialect.name == "parentheses"


@pytest.mark.parametrize("effort", [None, "none"])
@pytest.mark.parametrize("name", ["hermes", "glm-4.7", "deepseek-v3.1"])
@pytest.mark.parametrize("begun", ["<think>\nOkay,", "<think>\n\n</think>\n\nSure <think>"])
def test_a_thought_that_a_client_begins_is_the_turns_only_one(family, name, effort, begun):
    prompter = family(name)
    messages = (Message("user", "Hi"), Message("assistant", begun))
    ending = PromptOptions("open_turn")
    ids = prompter.encode(Request(messages, reasoning_effort=effort, prompt_options=ending))
    hf = prompter._hf_tokenizer
    tags = [ids.count(hf.convert_tokens_to_ids(tag)) for tag in ("<think>", "</think>")]
    assert hf.decode(ids).endswith(begun) and tags == [1, begun.count("</think>")]


@pytest.mark.parametrize(
    ("effort", "ending"), [(None, "ai\n"), ("none", "</mm:think>"), ("low", "\n<mm:think>")]
)
def test_a_thinking_mode_follows_the_effort(family, read, effort, ending):
    assert read(family("minimax-m3"), Request(HELLO, reasoning_effort=effort)).endswith(ending)
