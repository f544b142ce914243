"""The bodies of POST /v1/completions, /tokenize and /detokenize."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, TypeAdapter, ValidationInfo

from serve.errors import ApiError
from serve.request import Extras, RawPrompt, Request, Sampling
from serve.wire.chat.request import ChatMessage, ChatRequest
from serve.wire.parsing.choices import ChoicesRequest, Likeliest
from serve.wire.parsing.fields import Items, Refused, limits_of
from serve.wire.parsing.parameters import Parameters, TokenId

_TOKENS: TypeAdapter[list[int]] = TypeAdapter(Annotated[Items[TokenId], Field(min_length=1)])
_NO_TOOLS = Refused("tools need /v1/chat/completions", unless=([], "none", "auto"))


def _prompts(given: Any, info: ValidationInfo) -> tuple[RawPrompt, ...]:
    """A text or a list of tokens, or a list of either."""
    several = isinstance(given, list) and given and isinstance(given[0], str | list)
    prompts = given if several else [given]
    sequences, most = len(prompts) * info.data.get("n", 1), limits_of(info).prompts
    if several and sequences > most:
        raise ValueError(f"the prompts times n are {sequences}, and the limit is {most}")
    return tuple(
        each if isinstance(each, str) else tuple(_TOKENS.validate_python(each, strict=True))
        for each in prompts
    )


class CompletionRequest(ChoicesRequest):
    prompt: Annotated[tuple[RawPrompt, ...], PlainValidator(_prompts)]
    max_tokens: int = Field(16, ge=0, lt=2**63)
    logprobs: Likeliest | None = None
    add_special_tokens: bool = True

    refused: ClassVar = {
        **ChoicesRequest.refused,
        "suffix": Refused("write the model's fill-in-the-middle tokens in the prompt"),
        "prompt_embeds": Refused("a prompt is text or tokens"),
        "thinking_token_budget": Refused("a plain completion is all text, with no thinking"),
        "tools": _NO_TOOLS,
        "tool_choice": _NO_TOOLS,
    }

    def _particulars(self) -> Request:
        return Request(
            messages=(),
            prompts=self.prompt,
            prompt_options=self._prompt_options("as_given"),
            answer_schema=self.response_format.to_schema(),
            max_tokens=self.max_tokens,
            choices=self.n * len(self.prompt),
        )

    def _sampling(self) -> Sampling:
        return replace(super()._sampling(), top_logprobs=self.logprobs)

    def _extras(self) -> Extras:
        extras = super()._extras()
        if not self.echo:
            return extras
        asked = [most for most in (self.prompt_logprobs, self.logprobs) if most is not None]
        return replace(extras, prompt=True, prompt_logprobs=max(asked, default=None))


class TokenizeRequest(ChatRequest):
    """A chat request, or a bare prompt."""

    messages: Items[ChatMessage] = Field(default_factory=list)
    prompt: str | None = None
    return_token_strs: bool = False

    def _particulars(self) -> Request:
        if bool(self.messages) == (self.prompt is not None):
            raise ApiError("send either prompt or messages", "prompt")
        request = super()._particulars()
        if self.prompt is None:
            return request
        adds = self.add_special_tokens or "add_special_tokens" not in self.model_fields_set
        options = replace(request.prompt_options, add_special_tokens=adds)
        return replace(request, prompts=(self.prompt,), prompt_options=options)


class DetokenizeRequest(Parameters):
    tokens: Items[TokenId]

    def _particulars(self) -> Request:
        return Request(messages=(), prompts=(tuple(self.tokens),))
