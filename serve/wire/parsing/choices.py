"""What chat completions and plain completions have in common."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from serve.errors import ApiError
from serve.request import Extras, PromptEnding, PromptOptions, Schema
from serve.wire.parsing.fields import Options, Refused, limits_of
from serve.wire.parsing.parameters import OpenAiParameters
from serve.wire.parsing.tools import SchemaField

Likeliest = Annotated[int, Field(ge=0, le=20)]


def _few_enough(choices: int, info: ValidationInfo) -> int:
    if choices > (most := limits_of(info).choices):
        raise ValueError(f"the limit is {most}")
    return choices


class NamedSchema(Options):
    name: str | None = None
    description: str | None = None
    schema_: SchemaField = Field(alias="schema")

    inert = frozenset({"strict"})

    def to_schema(self) -> Schema:
        """With the format's description, unless it has its own, since the model is shown it."""
        if self.description and isinstance(self.schema_, dict):
            return {"description": self.description} | self.schema_
        return self.schema_


class ResponseFormat(Options):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None
    schema_: SchemaField | None = Field(default=None, alias="schema")
    """Where clients of some other servers put it."""

    guarded = (*Options.guarded, "json_schema")

    def to_schema(self) -> Schema | None:
        if self.type == "text":
            return None
        if self.json_schema and (self.type == "json_schema" or self.schema_ is None):
            return self.json_schema.to_schema()
        if self.schema_ is None and self.type == "json_schema":
            param = "response_format.json_schema"
            raise ApiError(f'{param} is required when the type is "json_schema"', param)
        return {"type": "object"} if self.schema_ is None else self.schema_


class ChoicesRequest(OpenAiParameters):
    n: Annotated[int, Field(ge=1), AfterValidator(_few_enough)] = 1
    response_format: ResponseFormat = ResponseFormat(type="text")

    add_special_tokens: bool = False
    truncate_prompt_tokens: int | None = Field(None, ge=-1, lt=2**31)
    truncation_side: Literal["left", "right"] = "left"

    echo: bool = False
    prompt_logprobs: Likeliest | None = None
    return_token_ids: bool = False
    return_tokens_as_token_ids: bool = False

    refused: ClassVar = {
        **OpenAiParameters.refused,
        "best_of": Refused("send n, and choose among the replies", unless=(1,)),
    }

    def _prompt_options(self, ending: PromptEnding) -> PromptOptions:
        if (kept := self.truncate_prompt_tokens) == 0:
            raise ApiError("truncate_prompt_tokens would leave no prompt", "truncate_prompt_tokens")
        return PromptOptions(ending, self.add_special_tokens, kept, self.truncation_side)

    def _extras(self) -> Extras:
        usage = self.stream_options
        return replace(
            super()._extras(),
            prompt=self.return_token_ids,
            prompt_logprobs=self.prompt_logprobs,
            token_ids=self.return_token_ids,
            token_counts=self.stream and usage.include_usage and usage.continuous_usage_stats,
            logprobs_by_id=self.return_tokens_as_token_ids,
        )
