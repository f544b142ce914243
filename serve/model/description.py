"""Says how a model would be served."""

import json
from dataclasses import asdict
from typing import Any

from serve.model.dialect import Dialect
from serve.model.generic_prompt import TRANSCRIPT_TEMPLATE
from serve.model.history import reshapings
from serve.model.prompt import Prompter
from serve.model.replies import write
from serve.model.tokenizer import Tokenizer
from serve.request import Message, PastCall, Request, Tool

_CONTEXT = 2**20
_CITY = {"city": {"type": "string", "description": "The city's name."}}
_WEATHER = Tool(
    "get_weather",
    "Get today's weather.",
    {"type": "object", "properties": _CITY, "required": ["city"]},
)
_CONVERSATION = (
    Message("user", "What is the weather in Paris?"),
    Message("assistant", "", calls=(PastCall("1", _WEATHER.name, json.dumps({"city": "Paris"})),)),
    Message("tool", "Sunny.", answers_call="1"),
    Message("assistant", "It is sunny."),
    Message("user", "And in Oslo?"),
)


def describe(
    hf_tokenizer: Any, tokenizer: Tokenizer, dialect: str | None, own: tuple[Dialect, ...]
) -> dict[str, Any]:
    prompter = Prompter(hf_tokenizer, tokenizer, _CONTEXT, dialect, own)
    template, thinking = prompter.replies.template, prompter.thinking
    renderer = "the tokenizer's or vLLM's code" if template.in_code else "the model's chat template"
    if template.source == TRANSCRIPT_TEMPLATE:
        renderer = "a plain transcript, since the model has no chat template"
    return {
        "dialect": prompter.dialect.name,
        "origin": prompter.detected.origin,
        "renderer": renderer,
        "reasoning": thinking is not None,
        "thinking": thinking and asdict(thinking),
        "efforts": prompter.writer.options.efforts,
        "history": reshapings(prompter.replies.capabilities, prompter.dialect),
        "prompt": tokenizer.decode(prompter.encode(Request(_CONVERSATION, (_WEATHER,)))),
        "call": write(prompter.dialect, [(_WEATHER.name, {"city": "Oslo"})], past_calls=1),
        "record": asdict(prompter.dialect),
    }
