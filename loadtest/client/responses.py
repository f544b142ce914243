"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator

from loadtest.client.chat import (
    Api,
    FailedReply,
    call_chunk,
    last_chunk,
    text_chunk,
    text_of,
    without,
)
from loadtest.client.reply import Json


def _request(chat: Json) -> Json:
    # Here a tool is strict unless it says otherwise, and must have parameters.
    defaults = {"type": "function", "strict": False, "parameters": None}
    return {
        "input": [item for message in chat["messages"] for item in _items(message)],
        "tools": [defaults | tool["function"] for tool in chat["tools"]],
        "max_output_tokens": chat["max_tokens"],
        "store": False,
    } | without(chat, "messages", "tools", "max_tokens", "stream_options")


def _items(message: Json) -> Iterator[Json]:
    text, calls = text_of(message), message.get("tool_calls") or ()
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
    elif text or not calls:
        yield {"role": message["role"], "content": text}
    for call in calls:
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _chunks(events: Iterable[Json]) -> Iterator[Json]:
    for event in events:
        match event:
            case {"object": "response", "output": items}:
                for index, item in enumerate(items):
                    yield from _item_chunks(index, item)
                yield _ending(event)
            case {"type": "response.output_item.added", "output_index": index, "item": item}:
                yield from _item_chunks(index, item)
            case {"type": "response.output_text.delta", "delta": text}:
                yield text_chunk(text)
            case {"type": "response.function_call_arguments.delta", "delta": text}:
                yield call_chunk(event["output_index"], arguments=text)
            case {"type": "response.completed" | "response.incomplete" | "response.failed"}:
                yield _ending(event | event["response"])
            case {"type": "error", "message": message}:
                raise FailedReply(f"error in the stream: {message}", event.get("code"))


def _item_chunks(index: int, item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        yield call_chunk(index, item["name"], item.get("arguments"))
    elif item["type"] == "message":
        yield from (text_chunk(part.get("text", "")) for part in item.get("content") or ())


def _ending(response: Json) -> Json:
    if error := response.get("error"):
        raise FailedReply(f"the response failed: {error['message']}")
    usage = response.get("usage") or {}
    counts = {
        "prompt_tokens": usage.get("input_tokens"),
        "prompt_tokens_details": usage.get("input_tokens_details"),
        "completion_tokens": usage.get("output_tokens"),
        "completion_tokens_details": usage.get("output_tokens_details"),
    }
    cut = response["status"] == "incomplete"
    return last_chunk(response, cut=cut, usage=counts)


RESPONSES = Api("responses", "a response object", _request, _chunks)
