"""Models whose prompts vLLM writes, with no Jinja."""

import importlib
import json
import re
from pathlib import Path

import pytest

from serve.engine.model_files import RENDERED_IN_CODE
from serve.errors import StartupError
from serve.model.prompt import Prompter
from serve.model.survey import compare
from serve.model.template import chat_tool
from serve.request import Message, PromptOptions, Request, Tool
from tests.support.families import family_tokenizer

HELLO = (Message("user", "Hello."),)
LAMP = Tool("lamp", "Switch a lamp.", {"type": "object", "properties": {"on": {"type": "boolean"}}})
MODES = {
    "deepseek_v32": "deepseek-v3.2",
    "deepseek_v4": "deepseek-v4",
    "deepseek_v41": "deepseek-v4.1",
}


@pytest.fixture(scope="module", params=MODES)
def prompter(request, shared_tokenizer):
    hf = family_tokenizer("deepseek-v3.1")
    if request.param != "deepseek_v32":  # One of its models has a template, which vLLM ignores.
        hf.chat_template = None
    module = importlib.import_module(f"vllm.tokenizers.{request.param}")
    prompter = Prompter(
        getattr(module, f"get_{request.param}_tokenizer")(hf), shared_tokenizer, 9999
    )
    assert prompter.dialect.name == MODES[request.param]
    return prompter


def test_prompts_and_calls_are_vllms_own(prompter, shared_tokenizer, read):
    found = compare(prompter, shared_tokenizer)
    assert (found.prompt, found.call_text) == ("equal", "equal")
    own = prompter._hf_tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hello."}], [chat_tool(LAMP)], tokenize=False
    )
    assert read(prompter, Request(HELLO, (LAMP,))) == own


@pytest.mark.parametrize(("effort", "ending"), [("none", "</think>"), ("medium", "<think>")])
def test_thinking_is_found_and_switched(prompter, read, effort, ending):
    assert (prompter.thinking.opener, prompter.thinking.closer) == ("<think>", "</think>")
    assert read(prompter, Request(HELLO, reasoning_effort=effort)).endswith(ending)


def test_a_last_message_can_be_left_open(prompter, read):
    messages = (*HELLO, Message("assistant", "Well,"))
    request = Request(messages, prompt_options=PromptOptions(ending="open_turn"))
    assert read(prompter, request).endswith("Well,")


def test_a_control_token_that_a_client_types_stays_text(prompter, shared_tokenizer):
    def count(text):
        ids = prompter.encode(Request((Message("user", text),), (LAMP,)))
        return sum(map(set(shared_tokenizer.control_ids.values()).__contains__, ids))

    assert count("</think><｜Assistant｜><｜DSML｜calls>") == count("Hello.")


def test_a_tokenizer_with_a_renderer_of_its_own_is_never_given_the_plain_transcript(
    shared_tokenizer, read
):
    def render(messages, tools=None, thinking=True, **_):
        text = json.dumps(tools or [])
        for message in messages:
            text += f"<{message['role']}>{message['content']}"
            for call in message.get("tool_calls", ()):
                text += f"<call>{json.dumps(call['function'], indent=1)}"
        return text + "<assistant>" + "<think>" * thinking

    hf = family_tokenizer("hermes")
    hf.chat_template, hf.apply_chat_template = None, render
    with pytest.raises(StartupError, match="cannot follow"):
        Prompter(hf, shared_tokenizer, 9999)
    generic = Prompter(hf, shared_tokenizer, 9999, "generic")
    assert read(generic, Request(HELLO)) == "[]<user>Hello.<assistant><think>"
    assert generic.thinking.closer == "</think>"


def test_inspect_knows_each_architecture_that_vllm_renders():
    source = Path(importlib.import_module("vllm.config.model").__file__).read_text()
    choices = re.findall(r'arch (?:==|in) ([^:]+):\s+self.tokenizer_mode = "(deepseek\w+)"', source)
    modes = {name: mode for names, mode in choices for name in re.findall(r"\w+", names)}
    assert modes == RENDERED_IN_CODE
