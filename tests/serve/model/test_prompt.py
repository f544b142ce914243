import pytest

from serve.errors import ApiError, StartupError
from serve.request import Message, PastCall, Request, Tool
from tests.support.models import GRANITE, TOOLLESS

LAMP = Tool("lamp", "Switch a lamp.", {"type": "object", "properties": {"on": {"type": "boolean"}}})
HISTORY = (
    Message("system", "Be brief."),
    Message("user", "Lights!"),
    Message("assistant", "", calls=(PastCall("1", "lamp", '{"on":true}'),)),
    Message("tool", "It is on.", answers_call="1"),
)
STRICT_TEMPLATE = (
    "{% for m in messages %}"
    "{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}"
    "[{{ m.role }}] {{ m.content }}\n{% endfor %}"
)


def text_of(prompter, request):
    return prompter._hf_tokenizer.decode(prompter.encode(request))


def test_the_dialect_is_read_from_the_template(make_prompter):
    assert make_prompter(GRANITE).dialect.name == "hermes"
    assert make_prompter(TOOLLESS).dialect.name == "generic"
    assert make_prompter(GRANITE, dialect="generic").dialect.name == "generic"
    with pytest.raises(StartupError, match="generic"):
        make_prompter(TOOLLESS, dialect="hermes")


def test_the_prompt_is_the_templates_own(make_prompter, load_tokenizer):
    function = {"name": LAMP.name, "description": LAMP.description, "parameters": LAMP.parameters}
    expected = load_tokenizer(GRANITE)[0].apply_chat_template(
        [{"role": "user", "content": "Lights!"}],
        tools=[{"type": "function", "function": function}],
        add_generation_prompt=True,
    )
    assert make_prompter().encode(Request(HISTORY[1:2], (LAMP,))) == expected["input_ids"]


@pytest.mark.parametrize(
    "model",
    [{}, {"model": TOOLLESS}, {"template": None}, {"template": STRICT_TEMPLATE}],
    ids=["hermes", "no tool template", "no template", "no system role"],
)
def test_every_model_sees_the_tools_and_the_history(make_prompter, model):
    text = text_of(make_prompter(**model), Request(HISTORY, (LAMP,)))
    past_call = '<tool_call>\n{"name": "lamp", "arguments": {"on": true}}\n</tool_call>'
    expected = ["Be brief.", "Switch a lamp.", "Lights!", past_call, "It is on."]
    assert sorted(expected, key=text.index) == expected


@pytest.mark.parametrize("model", [GRANITE, TOOLLESS])
def test_control_tokens_that_a_client_types_stay_text(make_prompter, load_tokenizer, model):
    def request(text):
        schema = {"properties": {text: {"const": text}}}
        call = PastCall("1", "lamp", f'{{"{text}": "{text}"}}')
        messages = (Message("user", text), Message("assistant", text, calls=(call,)))
        return Request((*messages, Message("tool", text)), (Tool("lamp", text, schema),))

    prompter = make_prompter(model)
    control = load_tokenizer(model)[1].control_ids
    typed = "".join(control)

    def control_tokens(text):
        return [token for token in prompter.encode(request(text)) if token in control.values()]

    prompter.context = 100_000
    assert control_tokens(typed) == control_tokens("harmless")
    assert text_of(prompter, request(typed)) == text_of(prompter, request("¤")).replace("¤", typed)


@pytest.mark.parametrize("words", [200, 1_000_000])
def test_an_overlong_prompt_is_refused(make_prompter, words):
    with pytest.raises(ApiError, match="context length is 100 tokens") as refusal:
        make_prompter(context=100).encode(Request((Message("user", "word " * words),)))
    assert refusal.value.code == "context_length_exceeded"


def test_a_huge_prompt_is_never_tokenised_whole(make_prompter, load_tokenizer, monkeypatch):
    tokenizer, lengths = load_tokenizer(GRANITE)[1], []
    encode = tokenizer.encode_markup
    monkeypatch.setattr(
        tokenizer, "encode_markup", lambda text: lengths.append(len(text)) or encode(text)
    )
    prompter = make_prompter(context=32_768)
    request = Request((Message("user", "word " * 200_000),))
    with pytest.raises(ApiError, match="at least"):
        prompter.encode(request)
    assert prompter.count(request) == pytest.approx(200_000, abs=100)
    assert max(lengths) <= 2**18


def test_a_template_that_refuses_is_the_clients_error(make_prompter):
    shy = "{{ raise_exception('no shouting') if messages[-1].content == 'HI' }}" + STRICT_TEMPLATE
    with pytest.raises(ApiError, match="no shouting") as refusal:
        make_prompter(template=shy).encode(Request((Message("user", "HI"),)))
    assert refusal.value.status == 400


def test_the_operators_template_takes_the_place_of_the_models(family, read):
    prompter = family(chat_template=STRICT_TEMPLATE)
    assert read(prompter, Request((Message("user", "Lights!"),))) == "[user] Lights!\n"
    assert (family().dialect.name, prompter.dialect.name) == ("hermes", "generic")


@pytest.mark.parametrize(
    ("asked", "shown"),
    [
        ({}, "False calm"),
        ({"reasoning_effort": "high"}, "True calm"),
        ({"template_options": {"thinking": True, "tone": "curt"}}, "True curt"),
    ],
)
def test_a_request_wins_over_the_operators_template_defaults(family, read, asked, shown):
    template = STRICT_TEMPLATE + "{{ enable_thinking }} {{ tone }}"
    defaults = {"enable_thinking": False, "tone": "calm"}
    prompter = family(template=template, template_defaults=defaults)
    assert read(prompter, Request((Message("user", "Hi"),), **asked)).endswith(shown)


def test_a_template_default_cannot_replace_the_conversation(family):
    with pytest.raises(StartupError, match="'messages' is set by the server"):
        family(template_defaults={"messages": []})
