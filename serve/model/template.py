"""Runs a model's chat template."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from transformers import PreTrainedTokenizerBase

from serve.errors import ApiError, StartupError
from serve.model.generic_prompt import TRANSCRIPT_TEMPLATE, ChatMessage
from serve.request import PromptEnding, Tool

ChatTool = dict[str, Any]

SWITCHES = ("enable_thinking", "thinking")  # Each family reads one of these.
_HELLO = [{"role": "user", "content": "Hello."}]

# From the base class, because vLLM's wrapper hides the signature.
_RENDERER_ARGUMENTS = inspect.signature(PreTrainedTokenizerBase.apply_chat_template).parameters


class Template:
    def __init__(self, hf_tokenizer: Any, source: str | None = None) -> None:
        """`source` is the operator's, in place of the model's."""
        self._apply = hf_tokenizer.apply_chat_template
        self._tools_in_system = self._text_in_parts = self.in_code = False
        self._no_tools: list[ChatTool] | None = None
        self._stand_in: str | None = "Jinja."
        self.in_code = self.probe(_HELLO, []) != self._stand_in
        """Whether the tokenizer, or vLLM's wrapper of it, writes prompts without Jinja."""
        has_own = self.in_code or hf_tokenizer.chat_template
        if source and self.in_code:
            raise StartupError(
                "chat_template: vLLM writes this model's prompts in code, and would ignore it; "
                "leave it out, or pass --tokenizer-mode hf"
            )
        self._stand_in = source or (None if has_own else TRANSCRIPT_TEMPLATE)
        self.source = "" if self.in_code else str(self._stand_in or hf_tokenizer.chat_template)
        if not self.probe(_HELLO, []):  # One that is meant for use with tools loops over them.
            self._no_tools = []
        if "Hello." not in self.probe(_HELLO, []):
            self._text_in_parts = "Hello." in self.probe(_in_parts(_HELLO), [])
        tools = [chat_tool(Tool("sample_tool", "A tool.", {"type": "object", "properties": {}}))]
        if "sample_tool" not in self.probe(_HELLO, tools):  # Phi's reads them from a message.
            self._tools_in_system = "sample_tool" in self.probe(_in_system(_HELLO, tools), [])
        self.reserved = frozenset(
            ("messages", "conversations", *_RENDERER_ARGUMENTS, *hf_tokenizer.special_tokens_map)
        )
        """Names that an option cannot have: it would replace the prompt or steer the renderer."""

    def render(
        self,
        messages: list[ChatMessage],
        tools: list[ChatTool],
        options: Mapping[str, Any],
        ending: PromptEnding = "new_turn",
    ) -> str:
        if tools and self._tools_in_system:
            messages = _in_system(messages, tools)
        try:
            markup: str = self._apply(
                _in_parts(messages) if self._text_in_parts else messages,
                tools=tools or self._no_tools,
                chat_template=self._stand_in,
                add_generation_prompt=ending == "new_turn",
                **({"continue_final_message": True} if ending == "open_turn" else {}),
                tokenize=False,
                **options,
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise ApiError(
                f"the model's chat template refused these messages: {error}", "messages"
            ) from None
        if self.in_code and ending == "open_turn":  # Such code closes every turn.
            return "".join(markup.rpartition((messages[-1]["content"] or "").strip() or markup)[:2])
        return markup

    def probe(
        self,
        messages: list[ChatMessage],
        tools: list[ChatTool],
        ending: PromptEnding = "new_turn",
        /,
        **options: Any,
    ) -> str:
        """Empty if the template refuses."""
        try:
            return self.render(messages, tools, options, ending)
        except ApiError:
            return ""


def _in_parts(messages: list[ChatMessage]) -> list[ChatMessage]:
    def parts(content: Any) -> Any:
        return content if isinstance(content, list) else [{"type": "text", "text": content}]

    return [each | {"content": parts(each["content"])} for each in messages]


def _in_system(messages: list[ChatMessage], tools: list[ChatTool]) -> list[ChatMessage]:
    if messages[0]["role"] != "system":
        messages = [{"role": "system", "content": ""}, *messages]
    listed = json.dumps([tool["function"] for tool in tools], ensure_ascii=False)
    return [messages[0] | {"tools": listed}, *messages[1:]]


def chat_tool(tool: Tool) -> ChatTool:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    present = {name: value for name, value in function.items() if value is not None}
    return {"type": "function", "function": present}


def chat_call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
