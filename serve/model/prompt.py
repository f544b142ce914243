"""Renders a request with the model's chat template, and finds the template's dialect."""

import json
import re
import secrets
from typing import Any

import pydantic_core

from serve.errors import ApiError, StartupError
from serve.model.dialects import DIALECTS, GENERIC, Dialect
from serve.model.generic_prompt import TRANSCRIPT_TEMPLATE, ChatMessage, fold_tools
from serve.model.tokenizer import Tokenizer
from serve.request import Message, PastCall, Request, Tool

_PROBE_ARGUMENTS = {"first": "a", "second": [1, 2]}
_PROBE_TOOL = Tool("probe", "Described for the probe.", {"type": "object", "properties": {}})
_PROBE_MESSAGES = (
    Message("user", "Call it."),
    Message("assistant", "", calls=(PastCall("probe0001", "probe", json.dumps(_PROBE_ARGUMENTS)),)),
    Message("tool", "Done.", answers_call="probe0001"),
)


class Prompter:
    def __init__(
        self,
        hf_tokenizer: Any,
        tokenizer: Tokenizer,
        context: int,
        dialect: str | None = None,
        dialects: tuple[Dialect, ...] = (),
    ) -> None:
        self.thinking: Any = None
        self._hf_tokenizer = hf_tokenizer
        self._tokenizer = tokenizer
        self.context = context
        self._template = None if hf_tokenizer.chat_template else TRANSCRIPT_TEMPLATE
        spellings = sorted(tokenizer.control_ids, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, spellings)) or '(?!)'})")
        self._splint = secrets.token_hex(16)
        self._system_role = "Be brief." in self._probe(
            (Message("system", "Be brief."), Message("user", "Hello."))
        )
        self.dialect = self._choose_dialect(dialect)

    def encode(self, request: Request) -> list[int]:
        markup = self._markup(request)
        fewest_tokens = len(markup.replace(self._splint, "")) // self._tokenizer.longest_token
        self._check_length(fewest_tokens, "at least ")
        ids = self._encode(markup)
        self._check_length(len(ids), "")
        return ids

    def count(self, request: Request) -> int:
        return len(self._encode(self._markup(request)))

    def _markup(self, request: Request) -> str:
        # Under "none" a model that sees tools writes its call anyway, as prose.
        offered = request.tools if request.tool_choice != "none" else ()
        messages = self._defuse([_chat_message(message) for message in request.messages])
        tools = self._defuse([_chat_tool(tool) for tool in offered])
        if not self.dialect.in_template:
            messages, tools = fold_tools(messages, tools, self.dialect, self._system_role), []
        return self._render(messages, tools)

    def _render(self, messages: list[ChatMessage], tools: list[dict[str, Any]]) -> str:
        try:
            markup: str = self._hf_tokenizer.apply_chat_template(
                messages,
                tools=tools or None,
                chat_template=self._template,
                add_generation_prompt=True,
                tokenize=False,
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise ApiError(
                f"the model's chat template refused these messages: {error}", "messages"
            ) from None
        return markup

    def _defuse(self, value: Any) -> Any:
        """Puts a splint inside each control token that a client typed, so that it stays text."""
        if isinstance(value, str):
            return self._control.sub(lambda m: m[0][0] + self._splint + m[0][1:], value)
        if isinstance(value, dict):
            return {self._defuse(key): self._defuse(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._defuse(item) for item in value]
        return value

    def _encode(self, markup: str) -> list[int]:
        if self._splint not in markup:
            return self._tokenizer.encode_markup(markup)
        ids = []
        for index, piece in enumerate(self._control.split(markup)):
            if index % 2:
                ids.append(self._tokenizer.control_ids[piece])
            else:
                ids += self._tokenizer.encode_text(piece.replace(self._splint, ""))
        return ids

    def _check_length(self, tokens: int, qualifier: str) -> None:
        if tokens >= self.context:
            raise ApiError(
                f"the prompt is {qualifier}{tokens} tokens long, and the model's context length "
                f"is {self.context} tokens including the reply; shorten the messages or tools",
                "messages",
                "context_length_exceeded",
            )

    def _probe(self, messages: tuple[Message, ...], tools: tuple[Tool, ...] = ()) -> str:
        try:
            return self._render(list(map(_chat_message, messages)), list(map(_chat_tool, tools)))
        except ApiError:
            return ""

    def _choose_dialect(self, wanted: str | None) -> Dialect:
        probe = self._probe(_PROBE_MESSAGES, (_PROBE_TOOL,))

        def fits(dialect: Dialect) -> bool:
            arguments = json.dumps(_PROBE_ARGUMENTS, separators=dialect.separators)
            call = dialect.write_call(_PROBE_TOOL.name, arguments)
            return not dialect.in_template or (call in probe and "Described for" in probe)

        detected = next((d for d in DIALECTS.values() if d.in_template and fits(d)), GENERIC)
        if wanted and not fits(DIALECTS[wanted]):
            raise StartupError(
                f"--dialect {wanted} is not how this model's chat template writes calls; "
                f"leave the flag out to use {detected.name}"
            )
        return DIALECTS[wanted] if wanted else detected


def _chat_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": _present(function)}


def _chat_message(message: Message) -> ChatMessage:
    return _present(
        {
            "role": message.role,
            "content": message.text,
            "name": message.name,
            "tool_calls": [_chat_call(call) for call in message.calls] or None,
            "tool_call_id": message.answers_call,
        }
    )


def _chat_call(call: PastCall) -> dict[str, Any]:
    try:
        arguments = pydantic_core.from_json(call.arguments or "{}")
    except ValueError:
        arguments = call.arguments  # Another server's broken call is still history.
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
