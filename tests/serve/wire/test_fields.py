"""Every field that a client may send is honoured, inert, refused with a reason, or reported."""

import json
import re
from importlib import import_module

import pytest

from serve.wire.chat.request import ChatRequest
from serve.wire.completions.request import CompletionRequest, DetokenizeRequest, TokenizeRequest
from serve.wire.messages.request import MessagesRequest
from serve.wire.responses.request import ResponsesRequest
from tests.support.apis import CHAT, MESSAGES, RESPONSES, every_api
from tests.support.chat import WEATHER, answer_format, tool, user
from tests.support.replay import Replay, refusal, understood

HI = {"messages": user("Hi")}
_VLLM = "vllm.entrypoints.openai.{}.protocol"
_TOKENIZE = "vllm.entrypoints.serve.tokenize.protocol"
THEIRS = {
    ChatRequest: [
        (_VLLM.format("chat_completion"), "ChatCompletionRequest"),
        ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    ],
    CompletionRequest: [
        (_VLLM.format("completion"), "CompletionRequest"),
        ("openai.types.completion_create_params", "CompletionCreateParamsStreaming"),
    ],
    ResponsesRequest: [
        (_VLLM.format("responses"), "ResponsesRequest"),
        ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    ],
    MessagesRequest: [
        ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
        ("anthropic.types.beta.message_create_params", "MessageCreateParamsStreaming"),
    ],
    TokenizeRequest: [(_TOKENIZE, "TokenizeChatRequest"), (_TOKENIZE, "TokenizeCompletionRequest")],
    DetokenizeRequest: [(_TOKENIZE, "DetokenizeRequest")],
}
LEAST = {
    ChatRequest: HI | {"tools": [WEATHER], "logprobs": True},
    CompletionRequest: {"prompt": "Hi"},
    ResponsesRequest: {"input": "Hi"},
    MessagesRequest: HI | {"max_tokens": 9},
    TokenizeRequest: HI,
    DetokenizeRequest: {"tokens": [1]},
}
ROOM_FOR = {"allowed_token_ids": {"tools": None}, "prompt": {"messages": None, "prompt": "Hi"}}
_FORMAT = {"type": "json_schema", "schema": {"type": "string"}}
OTHER_VALUES = {
    **dict.fromkeys(("model", "cache_salt", "prompt", "input", "instructions", "system"), "other"),
    **dict.fromkeys(("stop", "stop_sequences", "bad_words"), ("other",)),
    **dict.fromkeys(("stop_token_ids", "allowed_token_ids", "tokens"), (2,)),
    **dict.fromkeys(("temperature", "top_p", "min_p", "repetition_penalty"), 0.5),
    **dict.fromkeys(("presence_penalty", "frequency_penalty"), 0.5),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens", "n", "seed"), 2),
    **dict.fromkeys(("top_k", "top_logprobs", "prompt_logprobs", "min_tokens", "priority"), 2),
    **dict.fromkeys(("thinking_token_budget", "truncate_prompt_tokens"), 2),
    "messages": user("other"),
    "tool_choice": "none",
    "logit_bias": {"1": 1},
    "response_format": _FORMAT,
    "text": {"format": _FORMAT},
    "output_config": {"format": _FORMAT},
    "structured_outputs": {"regex": "a"},
    "reasoning_effort": "low",
    "reasoning": {"effort": "low"},
    "thinking": {"type": "disabled"},
    "chat_template_kwargs": {"thinking": True},
    "truncation_side": "right",
}
# They leave the backend's request as it is. Other tests cover what each does.
OF_THE_REPLY = {
    *("stream", "stream_options", "request_id", "echo", "return_token_strs", "metadata"),
    *("truncation", "include", "context_management", "thread"),
}


def fields_of(module, name):
    """Each with its default, if it states one."""
    theirs = getattr(import_module(module), name)
    if not hasattr(theirs, "model_fields"):
        return dict.fromkeys(theirs.__annotations__)
    return {
        name: None if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in theirs.model_fields.items()
    }


def other_value(ours, name):
    if name == "tools":
        api = {ChatRequest: CHAT, TokenizeRequest: CHAT, ResponsesRequest: RESPONSES}
        return api.get(ours, MESSAGES).body(**HI, tools=[tool("other", {})])["tools"]
    if name in OTHER_VALUES:
        return json.loads(json.dumps(OTHER_VALUES[name]))
    if (ours, name) == (CompletionRequest, "logprobs"):
        return 2
    assert ours.model_fields[name].annotation in (bool, bool | None), f"no value for {name}"
    return not LEAST[ours].get(name, ours.model_fields[name].default in (True, None))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(ours, theirs) for ours, classes in THEIRS.items() for theirs in classes],
    ids=lambda value: getattr(value, "__name__", None) or ".".join(value),
)
def test_no_field_of_vllm_or_the_sdks_goes_unnoticed(ours, theirs, pytestconfig):
    manual = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", read_manual(pytestconfig)))))
    for name, default in fields_of(*theirs).items():
        assert name in manual, f"docs/api.md does not say what becomes of {name}"
        if name in ours.model_fields:
            if name not in OF_THE_REPLY:
                least = LEAST[ours] | ROOM_FOR.get(name, {})
                bodies = least, least | {name: other_value(ours, name)}
                plain, changed = (ours.model_validate(body).to_request() for body in bodies)
                assert plain != changed, f"{name} changes nothing"
            ours.model_validate(LEAST[ours] | {name: default or LEAST[ours].get(name, default)})
        elif name in ours.refused:
            assert ours.objection(name, "something", ()) == ours.refused[name].reason
            assert default is None or ours.objection(name, default, ()) is None
        else:
            assert name in ours.inert, f"{name} would be ignored as unknown"


def read_manual(pytestconfig):
    return re.sub(r"(?s)```.*?```", "", (pytestconfig.rootpath / "docs/api.md").read_text())


async def ignored(api, **body):
    response = await Replay().http.post(api.path, json=body)
    assert response.status_code == 200, response.text
    return response.headers.get("x-ignored-fields")


@every_api
@pytest.mark.parametrize("stream", [False, True])
async def test_unknown_fields_are_ignored_and_named(api, stream):
    flagged = [tool(name, {}, requires_confirmation=False) for name in "ab"]
    body = api.body(**HI, tools=flagged, stream=stream, colour="red")
    place = "tools[].function" if api is CHAT else "tools[]"
    assert await ignored(api, **body) == f"colour, {place}.requires_confirmation"


@every_api
async def test_defaults_and_inert_fields_are_not_named(api):
    defaults = {"ignore_eos": False, "min_tokens": 0, "use_beam_search": False, "vllm_xargs": {}}
    assert await ignored(api, **api.body(**HI, **defaults, session_id="s", colour=None)) is None


async def test_the_header_stays_short_and_plain():
    assert await ignored(CHAT, **HI, **{"a\r\nset-cookie: é, b": 1}) == (
        "a%0D%0Aset-cookie%3A%20%C3%A9%2C%20b"
    )
    listed = await ignored(CHAT, **HI, **{f"field_number_{n}": 1 for n in range(250)})
    assert len(listed) < 1100 and listed.endswith(", ...")


async def test_unknown_fields_have_a_limit():
    tools = [tool(f"t{t}", {}, **{f"f{t}_{n}": 1 for n in range(200)}) for t in range(6)]
    assert "limit of 1024 unknown fields" in await refusal(CHAT, **HI, tools=tools)


@pytest.mark.parametrize(
    ("api", "change", "mentions"),
    [
        (CHAT, {"on_truncaton": "drop"}, "on_truncaton: did you mean on_truncation?"),
        (RESPONSES, {"onOverride": "error"}, "did you mean on_override?"),
        (MESSAGES, {"cache-salt": "s"}, "did you mean cache_salt?"),
        (CHAT, {"parallel_tool_call": False}, "did you mean parallel_tool_calls?"),
        (CHAT, {"truncation": "drop"}, "truncation: "),
        (CHAT, {"guided_regexp": "a"}, "guided_regexp: "),
        (CHAT, {"structured_outputs": {"json_schema": {}}}, "structured_outputs.json_schema: "),
        (CHAT, {"choice_logprobs": {"kind": ["tool"]}}, "the fields here are kinds, pointers"),
        (CHAT, {"extra_body": {"on_truncation": "drop"}}, "top level"),
        (CHAT, {"tools": [tool("a", {}, on_trunction="drop")]}, "tools[].function.on_trunction"),
        (CHAT, {"tools": [WEATHER | {"on_truncation": "drop"}]}, "has no effect here"),
        (CHAT, {"tools": [{"function": {"name": "a", "inputSchema": {}}}]}, "goes in parameters"),
        (MESSAGES, {"tools": [{"name": "a", "parameters": {}}]}, "goes in input_schema"),
        (RESPONSES, {"response_format": answer_format({})}, "response_format: "),
        (RESPONSES, {"text": {"formt": {"type": "json_object"}}}, "did you mean format?"),
        (MESSAGES, {"output_config": {"fromat": {}}}, "output_config.fromat"),
    ],
)
async def test_a_safeguard_that_would_go_unread_is_refused(api, change, mentions):
    assert mentions in await refusal(api, **api.body(**HI) | change)


async def test_one_error_names_every_refused_field():
    offered = [tool("a", {}, on_overide="error")]
    body = {"use_beam_search": True, "colour": 1, "on_truncaton": "drop", "tools": offered}
    lines = (await refusal(CHAT, **HI, **body)).splitlines()
    assert [line.partition(":")[0] for line in lines] == [
        "use_beam_search",
        "on_truncaton",
        "tools[].function.on_overide",
    ]


async def test_a_refused_field_explains_a_missing_one():
    assert "stores no responses" in await refusal(RESPONSES, previous_response_id="resp_1")


SCHEMA = {"type": "object", "required": ["a"]}


@pytest.mark.parametrize(
    "change",
    [
        {"structured_outputs": {"json": SCHEMA}},
        {"structured_outputs": {"json": json.dumps(SCHEMA), "disable_any_whitespace": True}},
        {"guided_json": SCHEMA, "guided_regex": None, "guided_decoding_backend": "outlines"},
        {"guided_json": SCHEMA, "response_format": {"type": "json_object"}},
        {"response_format": {"type": "json_object", "schema": SCHEMA}},
    ],
)
async def test_the_spellings_of_a_schema(change):
    assert (await understood(CHAT, **HI, **change)).answer_schema == SCHEMA


@pytest.mark.parametrize(
    ("change", "mentions"),
    [
        ({"guided_regex": "a", "guided_choice": ["a"]}, "only one of"),
        ({"guided_regex": "a", "structured_outputs": {"regex": "b"}}, "not both"),
        ({"guided_regex": "a", "response_format": {"type": "json_object"}}, "only one"),
        ({"guided_json": SCHEMA, "response_format": answer_format({})}, "only one"),
        ({"guided_json": "{"}, "structured_outputs.json: "),
        ({"guided_choice": []}, "structured_outputs.choice: "),
        ({"guided_grammar": "start: %json {}"}, "only in part"),
        ({"structured_outputs": {"structural_tag": "{}"}}, "send tools"),
        ({"min_tokens": 3, "max_tokens": 2}, "min_tokens"),
        ({"allowed_token_ids": [1], "tools": [WEATHER]}, "allowed_token_ids"),
        ({"allowed_token_ids": list(range(1025))}, "1024"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "both"),
    ],
)
async def test_options_that_cannot_hold_together(change, mentions):
    assert mentions in await refusal(CHAT, **HI, **change)


async def test_thinking_switches_at_the_top_level():
    inner = {"chat_template_kwargs": {"preserve_thinking": False}}
    request = await understood(CHAT, **HI, enable_thinking=True, preserve_thinking=True, **inner)
    assert request.template_options == {"enable_thinking": True, "preserve_thinking": False}


async def test_vllms_words_for_nothing():
    nothing = {"seed": -1, "thinking_token_budget": -1, "chat_template_kwargs": {"thinking": None}}
    request = await understood(CHAT, **HI, **nothing)
    assert (request.sampling.seed, request.reasoning_budget, request.template_options) == (
        None,
        None,
        {},
    )


async def test_a_whole_number_may_have_a_decimal_point():
    assert (await understood(CHAT, **HI, max_tokens=64.0, store=True)).max_tokens == 64


async def test_a_gateways_priority_wins():
    replay = Replay()
    for header, status in (("-3", 200), ("soon", 400)):
        headers = {"x-vllm-priority": header}
        response = await replay.http.post(CHAT.path, json=HI | {"priority": 5}, headers=headers)
        assert response.status_code == status
    assert [request.priority for request in replay.requests] == [-3]


@pytest.mark.parametrize(("name", "is_plain"), [("job-7", True), ("job 7\nrequest=x", False)])
async def test_request_id_names_the_reply_and_if_plain_the_request(name, is_plain):
    replay = Replay()
    response = await replay.http.post(CHAT.path, json=HI | {"request_id": name})
    assert response.json()["id"] == f"chatcmpl-{name}"
    assert response.headers["x-request-id"] == replay.requests[0].id
    assert (replay.requests[0].id == name) == is_plain


@every_api
@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("open \ud83d", "open \ufffd"),
        ("\ude00\ud83d\ud83d\ude00", "\ufffd\ufffd😀"),
        ("\\ud83d\ude00 \\\ud83d", "\\ud83d\ufffd \\\ufffd"),
        ("😀 \\ud83d", "😀 \\ud83d"),
    ],
    ids=["cut", "beside a pair", "beside backslashes", "none"],
)
async def test_half_an_emoji_becomes_a_replacement_character(api, sent, read):
    replay = Replay()
    body = api.body(messages=user(sent), tools=[tool("a", {}, description=sent)])
    assert (await replay.http.post(api.path, content=json.dumps(body))).status_code == 200
    (request,) = replay.requests
    assert request.messages[0].text == request.tools[0].description == read


async def test_half_an_emoji_does_not_change_a_schema():
    offered = tool("a", {"description": {"pattern": "[a-\ud800]"}})
    response = await Replay().http.post(CHAT.path, content=json.dumps(HI | {"tools": [offered]}))
    assert "description.pattern has a lone surrogate" in CHAT.error(response.json())
