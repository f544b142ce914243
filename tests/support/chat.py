"""Builds chat requests, and reads replies as a client would."""

import json

import jsonschema_rs

FRAMING = ("<tool_call", "</tool_call", '{"name"')
CLOSE = {"on_truncation": "close"}
"""A hard budget. A random model seldom finishes a call, so it needs this to deliver one."""


def tool(name, properties, required=(), **function):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters, **function}}


WEATHER = tool(
    "get_weather",
    {
        "city": {"type": "string", "description": "The name of the city."},
        "unit": {"type": "string", "enum": ["celsius", "fahrenheit"]},
    },
    ["city", "unit"],
    description="Get the current weather in a city.",
)
DELETE = tool(
    "delete_files",
    {"path": {"type": "string"}, "dry_run": {"type": "boolean"}},
    ["path"],
    description="Delete a folder.",
)


def user(text):
    return [{"role": "user", "content": text}]


def named(offered):
    return {"type": "function", "function": {"name": offered["function"]["name"]}}


def answer_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def calls_of(choice):
    """Each call as (name, parsed arguments)."""
    functions = [call["function"] for call in choice["message"].get("tool_calls") or ()]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def assert_executable(choice, tools):
    schemas = {t["function"]["name"]: t["function"].get("parameters", {}) for t in tools}
    assert calls_of(choice), choice
    for name, arguments in calls_of(choice):
        jsonschema_rs.validate(schemas[name], arguments, validate_formats=True)
    assert not any(mark in (choice["message"]["content"] or "") for mark in FRAMING)


def stream_events(text):
    payloads = [line.removeprefix("data: ") for line in text.split("\n\n") if line]
    assert payloads[-1] == "[DONE]"
    return [json.loads(payload) for payload in payloads[:-1]]


def join_stream(chunks):
    """The buffered reply that a client would put together from these chunks."""
    choices = {}
    usage = None
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for part in chunk["choices"]:
            choice = choices.setdefault(part["index"], {"message": {"content": ""}})
            assert not choice.get("finish_reason"), "a chunk came after the last"
            message = choice["message"]
            message["content"] += part["delta"].get("content") or ""
            if thought := part["delta"].get("reasoning"):
                message["reasoning"] = message.get("reasoning", "") + thought
            for piece in part["delta"].get("tool_calls") or ():
                calls = message.setdefault("tool_calls", [])
                if piece["index"] == len(calls):
                    assert piece["id"]
                    function = {"name": piece["function"]["name"], "arguments": ""}
                    calls.append({"id": piece["id"], "function": function})
                calls[piece["index"]]["function"]["arguments"] += piece["function"]["arguments"]
            if part.get("logprobs"):
                logprobs = choice.setdefault("logprobs", {"content": []})
                logprobs["content"] += part["logprobs"]["content"]
            if part.get("choice_logprobs"):
                choice.setdefault("choice_logprobs", []).extend(part["choice_logprobs"])
            choice["finish_reason"] = part["finish_reason"]
            for name in part.keys() & {"closure", "overrides"}:
                assert part["finish_reason"]
                choice[name] = part[name]
    return {"choices": [choices[index] for index in sorted(choices)], "usage": usage}


def essence(reply):
    """What must be equal between a stream and its buffered twin."""
    choices = [
        (
            choice["message"]["content"] or "",
            [
                (call["function"]["name"], call["function"]["arguments"])
                for call in choice["message"].get("tool_calls") or ()
            ],
            choice["finish_reason"],
            choice.get("closure"),
            choice.get("overrides"),
        )
        for choice in reply["choices"]
    ]
    usage = reply["usage"]
    return choices, usage["completion_tokens"], usage["completion_tokens_details"]["forced_tokens"]


def chosen_tokens(reply):
    usage = reply["usage"]
    return usage["completion_tokens"] - usage["completion_tokens_details"]["forced_tokens"]


def repairs_of(choice):
    return [(repair["pointer"], repair["kind"]) for repair in choice["closure"]["repairs"]]
