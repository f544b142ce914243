"""Says one chat request in each of the three APIs, and reads each reply back into one form.

Every reply and event is checked against the official SDK's types on the way, and every stream goes
through that SDK's accumulator."""

import json
from dataclasses import dataclass, field

import anthropic.types
import jsonschema_rs
import openai
import pytest
from anthropic.lib.streaming._messages import accumulate_event
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from tests.support.chat import FRAMING, join_stream, stream_events

OURS = {
    *("closure", "choice_logprobs", "unenforced", "on_truncation", "eager_input_streaming"),
    *("overrides", "on_override"),
    *("forced_tokens", "scoring_passes", "sampled_tokens", "guessed_tokens", "rejected_tokens"),
}
_VERDICT = ("closure", "overrides", "unenforced")


@dataclass
class Outcome:
    text: str
    calls: list
    """Names and parsed arguments."""
    reasoning: str
    cut: bool
    """Whether the API's own field says that the budget ended."""
    closure: dict | None
    overrides: list | None
    records: list
    unenforced: list | None
    prompt_tokens: int
    chosen_tokens: int
    call_ids: list = field(compare=False)
    raw: object = field(compare=False, repr=False)

    def assert_executable(self, tools):
        schemas = {t["function"]["name"]: t["function"]["parameters"] for t in tools}
        assert self.calls, self
        for name, arguments in self.calls:
            jsonschema_rs.validate(schemas[name], arguments, validate_formats=True)
        assert not any(mark in self.text for mark in FRAMING)


def _official(kind, payload, also=()):
    """The SDKs keep fields that they do not know, so a misspelt one has to be looked for."""
    parsed = kind.validate_json(json.dumps(payload), strict=True)
    assert set(_unknown_fields(parsed)) <= {*OURS, *also}
    return parsed


def _unknown_fields(value):
    if isinstance(value, BaseModel):
        yield from value.model_extra or ()
        value = list(vars(value).values())
    for inner in value if isinstance(value, list) else ():
        yield from _unknown_fields(inner)


def _named_events(text):
    events = []
    for frame in filter(None, text.split("\n\n")):
        name, data = frame.splitlines()
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def _records(events):
    return [record for event in events for record in event.get("choice_logprobs", ())]


def _chosen(usage):
    return usage["output_tokens"] - usage["output_tokens_details"]["forced_tokens"]


class Chat:
    name, path = "chat", "/v1/chat/completions"
    _reply, _chunk = TypeAdapter(ChatCompletion), TypeAdapter(ChatCompletionChunk)
    _also = ("reasoning", "reasoning_content", "stop_reason")

    def body(self, **chat):
        return chat | ({"stream_options": {"include_usage": True}} if chat.get("stream") else {})

    def events(self, text):
        chunks = stream_events(text)
        for chunk in chunks:
            if "error" not in chunk:
                _official(self._chunk, chunk, self._also)
        return chunks

    def buffered(self, reply):
        _official(self._reply, reply, self._also)
        return self._outcome(reply, reply)

    def streamed(self, text):
        chunks = self.events(text)
        reply = join_stream(chunks) | {"unenforced": chunks[0].get("unenforced")}
        return self._outcome(reply, chunks)

    def error(self, body):
        assert body["error"].keys() == {"message", "type", "param", "code"}
        return body["error"]["message"]

    def stream_error(self, text):
        *chunks, last = self.events(text)
        assert not any(c["finish_reason"] for chunk in chunks for c in chunk["choices"])
        return self.error(last)

    def _outcome(self, reply, raw):
        (choice,), usage = reply["choices"], reply["usage"]
        calls = choice["message"].get("tool_calls", ())
        return Outcome(
            choice["message"]["content"] or "",
            [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls],
            choice["message"].get("reasoning", ""),
            choice["finish_reason"] == "length",
            choice.get("closure"),
            choice.get("overrides"),
            choice.get("choice_logprobs", []),
            reply.get("unenforced"),
            usage["prompt_tokens"],
            usage["completion_tokens"] - usage["completion_tokens_details"]["forced_tokens"],
            [call["id"] for call in calls],
            raw,
        )


class Responses:
    name, path = "responses", "/v1/responses"
    _reply, _event = TypeAdapter(Response), TypeAdapter(ResponseStreamEvent)
    _also = ("store", "name", "error", "status")

    def body(self, messages, tools=(), tool_choice="auto", max_tokens=None, **rest):
        if isinstance(tool_choice, dict):
            tool_choice = {"type": "function", **tool_choice["function"]}
        if answer := rest.pop("response_format", None):
            rest["text"] = {"format": {"type": "json_schema", **answer["json_schema"]}}
        return rest | {
            "input": messages,
            "tools": [{"type": "function", **tool["function"]} for tool in tools],
            "tool_choice": tool_choice,
            "max_output_tokens": max_tokens,
        }

    def events(self, text):
        events = _named_events(text)
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        state = ResponseStreamState(input_tools=openai.omit, text_format=openai.omit)
        written = {}
        for event in events:
            state.handle_event(_official(self._event, event, self._also))
            if event["type"].endswith(".delta"):
                written[event["item_id"]] = written.get(event["item_id"], "") + event["delta"]
            if event["type"] == "response.output_item.done":
                item = event["item"]
                assert written[item["id"]] == (
                    item.get("arguments") or item.get("input") or item["content"][0]["text"]
                )
        done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        assert events[-1]["response"]["output"] == done
        return events

    def buffered(self, reply):
        _official(self._reply, reply, self._also)
        return self._outcome(reply, reply)

    def streamed(self, text):
        events = self.events(text)
        last, reply = events[-1], events[-1]["response"]
        assert last["type"] == f"response.{reply['status']}" != "response.failed"
        assert all(last.get(name) == reply.get(name) for name in _VERDICT)
        assert _records(events) == reply.get("choice_logprobs", [])
        return self._outcome(reply, events)

    error = Chat.error

    def stream_error(self, text):
        *_, error, failed = self.events(text)
        assert (error["type"], failed["type"]) == ("error", "response.failed")
        assert failed["response"]["error"]["message"] == error["message"]
        return error["message"]

    def _outcome(self, reply, raw):
        def text_of(kind):
            items = (item for item in reply["output"] if item["type"] == kind)
            return "".join(part["text"] for item in items for part in item["content"])

        cut = reply["status"] == "incomplete"
        assert reply["incomplete_details"] == ({"reason": "max_output_tokens"} if cut else None)
        calls = [item for item in reply["output"] if item["type"] == "function_call"]
        return Outcome(
            text_of("message"),
            [(call["name"], json.loads(call["arguments"])) for call in calls],
            text_of("reasoning"),
            cut,
            reply.get("closure"),
            reply.get("overrides"),
            reply.get("choice_logprobs", []),
            reply.get("unenforced"),
            reply["usage"]["input_tokens"],
            _chosen(reply["usage"]),
            [call["call_id"] for call in calls],
            raw,
        )


class Messages:
    name, path = "messages", "/v1/messages"
    _reply = TypeAdapter(anthropic.types.Message)
    _event = TypeAdapter(anthropic.types.RawMessageStreamEvent)
    _also = ("input_tokens_details",)

    def body(self, tools=(), tool_choice="auto", max_tokens=256, **rest):
        if isinstance(tool_choice, dict):
            choice = {"type": "tool", **tool_choice["function"]}
        else:
            choice = {"type": "any" if tool_choice == "required" else tool_choice}
        if answer := rest.pop("response_format", None):
            schema = answer["json_schema"]["schema"]
            rest["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        renamed = [
            {"input_schema" if key == "parameters" else key: value for key, value in f.items()}
            for f in (tool["function"] for tool in tools)
        ]
        return rest | {"tools": renamed, "tool_choice": choice, "max_tokens": max_tokens}

    def events(self, text):
        return _named_events(text)

    def buffered(self, reply):
        _official(self._reply, reply, self._also)
        return self._outcome(reply, reply)

    def streamed(self, text):
        events = self.events(text)
        message, arguments = None, {}
        for event in events:
            if event["type"] == "ping":  # As the official client does.
                continue
            parsed = _official(self._event, event, self._also)
            message = accumulate_event(event=parsed, current_snapshot=message, json_bufs=arguments)
        for whole in arguments.values():
            json.loads(whole)  # The accumulator would make do with half.
        edges = [e["type"] for e in events if e["type"].endswith(("_start", "_stop"))]
        blocks = ["content_block_start", "content_block_stop"] * len(message.content)
        assert edges == ["message_start", *blocks, "message_stop"]
        last = events[-2]
        assert last["type"] == "message_delta"
        assert _records(events) == last["delta"].get("choice_logprobs", [])
        ours = {name: last.get(name) for name in _VERDICT}
        reply = message.to_dict(warnings=False) | ours | {"choice_logprobs": _records(events)}
        return self._outcome(reply, events)

    def error(self, body):
        if body["error"]["type"] != "request_too_large":  # Documented, but not among the types.
            anthropic.types.ErrorResponse.model_validate(body, strict=True)
        return body["error"]["message"]

    def stream_error(self, text):
        *events, last = self.events(text)
        assert not {"message_delta", "message_stop"} & {event["type"] for event in events}
        return self.error(last)

    def _outcome(self, reply, raw):
        calls = [block for block in reply["content"] if block["type"] == "tool_use"]
        return Outcome(
            "".join(block.get("text", "") for block in reply["content"]),
            [(call["name"], call["input"]) for call in calls],
            "".join(block.get("thinking", "") for block in reply["content"]),
            reply["stop_reason"] in ("max_tokens", "model_context_window_exceeded"),
            reply.get("closure"),
            reply.get("overrides"),
            reply.get("choice_logprobs", []),
            reply.get("unenforced"),
            reply["usage"]["input_tokens"] + reply["usage"]["cache_read_input_tokens"],
            _chosen(reply["usage"]),
            [call["id"] for call in calls],
            raw,
        )


APIS = CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
every_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)


async def ask(http, api, **chat):
    """The buffered reply, once the stream has agreed with it."""
    buffered = await http.post(api.path, json=api.body(**chat))
    assert buffered.status_code == 200, buffered.text
    streamed = await http.post(api.path, json=api.body(**chat, stream=True))
    assert streamed.status_code == 200, streamed.text
    outcome = api.buffered(buffered.json())
    assert api.streamed(streamed.text) == outcome
    return outcome
