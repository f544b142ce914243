"""Reads a reply's raw text with vLLM's own parser for the family."""

import json
from dataclasses import asdict, is_dataclass

from tests.support.families.derived import DERIVED
from tests.support.families.records import FAMILIES
from tests.support.families.vocabulary import family_tokenizer


class _OwnTokens:
    """Hides the other families' tokens: Mistral's parser tells its version by the vocabulary."""

    def __init__(self, name):
        self._hf = family_tokenizer(name)
        control = DERIVED[name].tokens if name in DERIVED else FAMILIES[name].control
        self._own = {text: self._hf.convert_tokens_to_ids(text) for text in control}

    def get_vocab(self):
        return self._own

    def __getattr__(self, attribute):
        return getattr(self._hf, attribute)


def read_back(name, raw_text, tools):
    """The names and arguments of the calls. `tools` are `Tool` records or OpenAI's objects."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser.harmony import HarmonyParser
    from vllm.tool_parsers import ToolParserManager

    tools = [{"type": "function", "function": asdict(t)} if is_dataclass(t) else t for t in tools]
    request = ChatCompletionRequest(messages=[], tools=tools, tool_choice="auto")
    parser_class = ToolParserManager.get_tool_parser((FAMILIES | DERIVED)[name].parser)
    if name == "harmony":
        from vllm.entrypoints.openai.parser.harmony_utils import get_encoding

        parser = type("Parser", (HarmonyParser,), {"tool_parser_cls": parser_class})
        ids = get_encoding().encode(raw_text, allowed_special="all")
        *_, calls = parser(_OwnTokens(name)).parse(raw_text, request, True, ids)
    else:
        for stop in FAMILIES.get(
            name, FAMILIES["hermes"]
        ).stops:  # vLLM leaves the stop token out of the text.
            raw_text = raw_text.removesuffix(stop)
        parsed = parser_class(_OwnTokens(name), request.tools).extract_tool_calls(raw_text, request)
        calls = [call.function for call in parsed.tool_calls]
    return [(call.name, json.loads(call.arguments)) for call in calls or ()]
