"""Anthropic's Messages API."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from loadtest.client.chat import Api, call_chunk, last_chunk, text_chunk, text_of, without
from loadtest.client.reply import Json

_SYSTEM_ROLES = "system", "developer"
_CHOICES = {"auto": "auto", "required": "any"}
_CUT = "max_tokens", "model_context_window_exceeded"


def _request(chat: Json) -> Json:
    system = [text_of(m) for m in chat["messages"] if m["role"] in _SYSTEM_ROLES]
    others = [m for m in chat["messages"] if m["role"] not in _SYSTEM_ROLES]
    turns = groupby(others, lambda m: "assistant" if m["role"] == "assistant" else "user")
    return {
        **({"system": "\n\n".join(system)} if system else {}),
        "messages": [
            {"role": role, "content": [block for message in turn for block in _blocks(message)]}
            for role, turn in turns
        ],
        "tools": [_tool(tool["function"]) for tool in chat["tools"]],
        "tool_choice": {"type": _CHOICES[chat["tool_choice"]]},
    } | without(chat, "messages", "tools", "tool_choice", "stream_options")


def _tool(function: Json) -> Json:
    schema = function.get("parameters") or {"type": "object", "properties": {}}
    return without(function, "parameters") | {"input_schema": schema}


def _blocks(message: Json) -> Iterator[Json]:
    text = text_of(message)
    if message["role"] == "tool":
        yield {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}
    elif text:
        yield {"type": "text", "text": text}
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        yield {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}


def _chunks(events: Iterable[Json]) -> Iterator[Json]:
    usage: Json = {}
    unwritten: dict[int, Json] = {}  # A call keeps its first input unless deltas replace it.
    for event in events:
        match event:
            case {"type": "message", "content": blocks}:
                for index, block in enumerate(blocks):
                    yield _block_chunk(index, block)
                yield _ending(event, event.get("usage") or {})
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                pass
            case {"type": "content_block_start", "index": index, "content_block": block}:
                unwritten[index] = block
            case {"type": "content_block_delta", "delta": {"text": text}}:
                yield text_chunk(text)
            case {"type": "content_block_delta", "delta": {"partial_json": text}} if text:
                started = unwritten.pop(event["index"], {})
                yield call_chunk(event["index"], started.get("name"), text)
            case {"type": "message_delta", "delta": delta}:
                yield from (_block_chunk(*each) for each in unwritten.items())
                unwritten.clear()
                counted = {k: n for k, n in (event.get("usage") or {}).items() if n is not None}
                yield _ending(event | delta, usage | counted)


def _block_chunk(index: int, block: Json) -> Json:
    if block["type"] == "tool_use":
        return call_chunk(index, block["name"], json.dumps(block["input"], ensure_ascii=False))
    return text_chunk(block.get("text", ""))


def _ending(message: Json, usage: Json) -> Json:
    # `input_tokens` leaves out what was read from the cache, or written to it.
    parts = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    counts = {
        "prompt_tokens": sum(usage.get(part) or 0 for part in parts) or None,
        "cached_tokens": usage.get("cache_read_input_tokens"),
        "completion_tokens": usage.get("output_tokens"),
        "completion_tokens_details": usage.get("output_tokens_details"),
    }
    cut = message["stop_reason"] in _CUT
    return last_chunk(message, cut=cut, usage=counts)


MESSAGES = Api("messages", "a message", _request, _chunks, {"anthropic-version": "2023-06-01"})
