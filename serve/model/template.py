"""Runs a model's chat template."""

import inspect
from collections.abc import Mapping
from typing import Any

from transformers import PreTrainedTokenizerBase

from serve.errors import ApiError
from serve.model.generic_prompt import TRANSCRIPT_TEMPLATE, ChatMessage
from serve.request import PromptEnding, Tool

ChatTool = dict[str, Any]

# From the base class, because vLLM's wrapper hides the signature.
_RENDERER_ARGUMENTS = inspect.signature(PreTrainedTokenizerBase.apply_chat_template).parameters


class Template:
    def __init__(self, hf_tokenizer: Any, source: str | None = None) -> None:
        """`source` is the operator's, in place of the model's."""
        self._apply = hf_tokenizer.apply_chat_template
        self._stand_in = source or (None if hf_tokenizer.chat_template else TRANSCRIPT_TEMPLATE)
        self.source = str(self._stand_in or hf_tokenizer.chat_template)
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
        try:
            markup: str = self._apply(
                messages,
                tools=tools or None,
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
        return markup

    def probe(self, messages: list[ChatMessage], tools: list[ChatTool], **options: Any) -> str:
        """Empty if the template refuses."""
        try:
            return self.render(messages, tools, options)
        except ApiError:
            return ""


def chat_tool(tool: Tool) -> ChatTool:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    present = {name: value for name, value in function.items() if value is not None}
    return {"type": "function", "function": present}


def chat_call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
