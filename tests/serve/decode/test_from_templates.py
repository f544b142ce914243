"""Replies of families that are known only from their templates."""

import copy

import pytest

from serve.decode.budget import TokenBudget
from serve.model.families import HERMES, LLAMA_3
from serve.model.prompt import Prompter
from tests.support.chat import answer_format, assert_executable, calls_of, named, tool
from tests.support.families import family_tokenizer
from tests.support.families.derived import DERIVED, chat_template
from tests.support.scripted_server import CONTEXT, script

LAMP = tool("lamp", {"room": {"type": "string"}, "level": {"type": "integer"}}, ["room", "level"])
BELL = tool("bell", {})
TOOLS = [LAMP, BELL]
BOTH = [("lamp", {"room": "attic", "level": 2}), ("bell", {})]
THINKERS = [name for name, family in DERIVED.items() if family.thought]


@pytest.fixture(scope="module")
def serving(speaking):
    def server(name, template=None):
        served, hf = copy.copy(speaking(HERMES)), family_tokenizer(name)
        hf.chat_template = template or hf.chat_template
        served.prompter = Prompter(hf, served.tokenizer, CONTEXT)
        return served.variant()

    return server


@pytest.fixture
def written(monkeypatch):
    """Gives the text of the latest reply, with all that was forced."""
    budgets, begin = [], TokenBudget.__init__
    monkeypatch.setattr(
        TokenBudget, "__init__", lambda *given: budgets.append(given[0]) or begin(*given)
    )
    return lambda server: server.tokenizer.decode(budgets[-1].tokens)


def said(choice):
    return choice["message"].get("reasoning"), choice["message"]["content"] or None


@pytest.mark.parametrize("name", DERIVED)
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_calls_are_read_and_scored(serving, name, tool_choice):
    family = DERIVED[name]
    text = family.thought.replace("…", "Hm.") + family.calls
    choice = await serving(name).choice(
        text, tools=TOOLS, tool_choice=tool_choice, choice_logprobs=True
    )
    assert (calls_of(choice), said(choice)) == (BOTH, ("Hm." if family.thought else None, None))
    assert [r["chosen"] for r in choice["choice_logprobs"] if r["kind"] == "tool"] == [
        "lamp",
        "bell",
    ]
    for record in choice["choice_logprobs"]:
        assert max(record["options"], key=lambda o: o["posterior"])["value"] == record["chosen"]


@pytest.mark.parametrize("name", THINKERS)
@pytest.mark.parametrize(
    "more", [{}, {"tools": TOOLS}, {"response_format": answer_format({"type": "array"})}]
)
async def test_no_thinking_or_tag_reaches_the_answer(serving, name, more):
    family = DERIVED[name]
    text = family.thought.replace("…", "Hm.") + family.answer.replace("…", "[1, 2]")
    choice = await serving(name).choice(text, **more)
    assert (said(choice), choice["finish_reason"]) == (("Hm.", "[1, 2]"), "stop")


@pytest.mark.parametrize("name", THINKERS)
async def test_a_required_call_comes_after_the_thought_has_closed(serving, written, name):
    server, family = serving(name), DERIVED[name]
    body = {"tools": TOOLS, "tool_choice": named(BELL), "thinking_token_budget": 4}
    choice = await server.choice(family.thought.replace("…", "on and " * 20), **body)
    assert_executable(choice, [BELL])
    closing = family.thought.partition("…")[2].lstrip()
    assert closing + family.calls.partition("lamp")[0] + "bell" in written(server)


async def test_calls_are_numbered_through_the_conversation(serving, written):
    past = {"id": "a", "type": "function", "function": {"name": "bell", "arguments": "{}"}}
    history = [{"role": "assistant", "tool_calls": [past]}, {"role": "tool", "content": "Rang."}]
    server, family = serving("numbered"), DERIVED["numbered"]
    calls = family.calls.replace('"1"', '"2"').replace('"0"', '"1"')
    messages = [*history, *script(f"<|PLAN|><|/PLAN|>{calls}")]
    (choice,) = (await server.buffered(messages=messages, tools=TOOLS))["choices"]
    assert (calls_of(choice), written(server)) == (BOTH, f"<|/PLAN|>{calls}")


async def test_an_answer_that_only_looks_like_a_list_of_calls_stays_text(serving):
    for text in ('[{"name": "Ada", "age": 3}]', "Write " + DERIVED["no opener"].calls):
        choice = await serving("no opener").choice(text, tools=TOOLS)
        assert (calls_of(choice), choice["message"]["content"]) == ([], text)


async def test_an_answers_tags_are_hidden_under_the_generic_prompt_too(serving):
    template = chat_template("", answer="<|TEXT|>…<|/TEXT|>").replace("tool_calls", "nothing")
    server = serving("numbered", template.replace("if tools", "if false"))
    assert server.prompter.dialect.name == "generic"
    assert said(await server.choice("<|TEXT|>Hi.<|/TEXT|>")) == (None, "Hi.")


@pytest.mark.parametrize("effort", ["none", "high"])
async def test_a_required_call_has_the_templates_line_break_ahead_of_it(serving, written, effort):
    call = "\n" + HERMES.write_call("{{ f.name }}", "{{ f.arguments | tojson }}")
    prompt = "<think>{{ '</think>' if enable_thinking is false }}"
    template = chat_template(call, "<think>…</think>", prompt=prompt).replace(
        "{%- if m.reasoning_content %}", "{%- if m.role == 'assistant' %}"
    )
    server = serving("hermes", template)
    body = {"tools": TOOLS, "tool_choice": named(BELL), "reasoning_effort": effort}
    await server.choice("<think>Hm.</think>", **body)
    thought = "Hm.</think>" * (effort == "high")
    assert written(server) == f"{thought}\n{HERMES.write_call('bell', '{}')}"


async def test_llamas_opener_is_read_and_never_forced(speaking, written):
    server, call = speaking(LLAMA_3), '{"name": "bell", "parameters": {}}'
    await server.choice("", tools=TOOLS, tool_choice=named(BELL))
    assert written(server) == call
    assert calls_of(await server.choice("<|python_tag|>" + call, tools=TOOLS)) == [("bell", {})]
