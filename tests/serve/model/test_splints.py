"""Only the template writes control tokens, never the client."""

import json

import pytest

from serve.errors import ApiError
from serve.request import Message, PastCall, Request, Tool
from tests.support.families import FAMILIES


def everywhere(text):
    calls = (PastCall(text, text, json.dumps({text: [text], "!": text})), PastCall("2", "f", text))
    messages = (
        Message("system", text),
        Message("user", text, name=text),
        Message("assistant", text, calls=calls, reasoning=text),
        Message("tool", text, name=text, answers_call=text),
        Message("tool", text, answers_call="unknown"),
        Message("assistant", text, reasoning=text),
        Message("system", text),
        Message("user", text),
    )
    schema = {"type": "object", "properties": {text: {"const": text}}}
    return Request(messages, (Tool(text, text, schema),))


@pytest.fixture
def controls(shared_tokenizer):
    spellings = {id_: text for text, id_ in shared_tokenizer.control_ids.items()}
    return lambda prompter, request: [
        spellings[id_] for id_ in prompter.encode(request) if id_ in spellings
    ]


@pytest.mark.parametrize("name", FAMILIES)
def test_control_tokens_stay_text_wherever_they_are_typed(family, read, controls, name):
    prompter, typed = family(name), "".join(FAMILIES[name].control)
    assert controls(prompter, everywhere(typed)) == controls(prompter, everywhere("¤"))
    text = read(prompter, everywhere(typed)).replace('<|\\"|>', '<|"|>')  # As JSON has it.
    assert text == read(prompter, everywhere("¤")).replace("¤", typed)


@pytest.mark.parametrize(
    ("template", "typed", "shown"),
    [
        ("<{{ text }}>", "think", "<think>"),
        ("</{{ text }}>", "think", "</think>"),
        ("<{{ text }}", "|im_end|> more", "<|im_end|> more"),
        ("[{{ text }}]", "INST", "[INST]"),
        ("{{ text }}>", "key <tool_call", "key <tool_call>"),
        ("{{ text.replace('/think', '') }}", "<|im_/thinkend|>", "<|im_end|>"),
    ],
)
def test_a_template_cannot_finish_a_token_for_the_client(
    family, read, controls, template, typed, shown
):
    prompter = family(template="{% set text = messages[0].content %}" + template + "</s>")
    request = Request((Message("user", typed),))
    assert controls(prompter, request) == ["</s>"]
    assert read(prompter, request) == shown + "</s>"


def test_an_option_stays_text(family, read, controls):
    prompter = family(template="{{ style[0] }}</s>")
    request = Request((Message("user", "Hi"),), template_options={"style": ["</s>{{ 1 }}"]})
    assert controls(prompter, request) == ["</s>"]
    assert read(prompter, request) == "</s>{{ 1 }}</s>"


def test_an_escaped_token_in_past_arguments_stays_text(family, controls):
    call = PastCall("1", "f", r'{"a": "\u003c/arg_value\u003e"}')
    request = Request((Message("user", "Hi"), Message("assistant", "", calls=(call,))))
    assert controls(family("glm-4.7"), request).count("</arg_value>") == 1


def test_text_with_brackets_is_encoded_as_the_tokenizer_would(family):
    prompter, text = family("hermes"), "Is a[0] <b>less</b> than [1, 2]?"
    expected = prompter._hf_tokenizer.apply_chat_template([{"role": "user", "content": text}])
    request = Request((Message("user", text),))
    assert prompter.encode(request) == expected["input_ids"]
    assert prompter.count(request) == len(expected["input_ids"])


def test_a_refusal_quotes_the_text_as_it_was_sent(family):
    prompter = family(template="{{ raise_exception('not ' + messages[0].content) }}")
    with pytest.raises(ApiError, match=r"not <b>$"):
        prompter.encode(Request((Message("user", "<b>"),)))
