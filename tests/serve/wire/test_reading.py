"""Requests as agents send them, in each API."""

import anthropic
import openai
import pytest

from serve.config import ModelConfig
from serve.request import Message, PastCall, Tool
from tests.support.apis import CHAT, MESSAGES, RESPONSES, every_api
from tests.support.chat import DELETE, WEATHER, user
from tests.support.listening import listening
from tests.support.replay import Replay, refusal, understood

HI = {"messages": user("Hi")}
SCHEMA = {"type": "object", "properties": {"cmd": {"type": "string"}}}
CACHED = {"cache_control": {"type": "ephemeral"}}
CALLS = (PastCall("a", "sh.run-1", '{"cmd": "ls é"}'), PastCall("b", "sh.run-1", "{}"))
HISTORY = (
    Message("system", "Be brief.\nBe safe."),
    Message("user", "Look\naround."),
    Message("assistant", "Looking.", calls=CALLS, reasoning="Use ls."),
    Message("tool", "a.txt", answers_call="a"),
    Message("tool", "Error: no command", answers_call="b"),
    Message("user", "Go on."),
)


def parts(kind, *texts, **more):
    return [{"type": kind, "text": text, **more} for text in texts]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_a_chat_history(field):
    calls = [
        {"id": "a", "function": {"name": "sh.run-1", "arguments": {"cmd": "ls é"}}},
        {"id": "b", "index": 1, "function": {"name": "sh.run-1", "arguments": "{}"}},
    ]
    messages = [
        {"role": "developer", "content": parts("text", "Be brief.", "Be safe.", **CACHED)},
        {"role": "user", "content": parts("text", "Look", "around.")},
        {"role": "assistant", "content": "Looking.", "tool_calls": calls, field: "Use ls."},
        {"role": "tool", "tool_call_id": "a", "content": parts("text", "a.txt")},
        {"role": "tool", "tool_call_id": "b", "content": "Error: no command"},
        {"role": "user", "content": "Go on.", "tool_calls": None},
    ]
    options = {"enable_thinking": True}
    request = await understood(
        CHAT, messages=messages, tools=[], reasoning_effort="low", chat_template_kwargs=options
    )
    assert request.messages == HISTORY
    assert (request.reasoning_effort, request.template_options) == ("low", options)


async def test_a_responses_history():
    call = {"type": "function_call", "name": "run-1", "namespace": "sh", "status": "completed"}
    items = [
        {"role": "developer", "content": "Be safe."},
        {"type": "message", "role": "user", "content": parts("input_text", "Look", "around.")},
        {"type": "item_reference", "id": "rs_1"},
        {"type": "reasoning", "summary": [], "encrypted_content": "gAAA"},
        {"type": "reasoning", "summary": [], "content": parts("reasoning_text", "Use ls.")},
        {"role": "assistant", "content": parts("output_text", "Looking.", annotations=[])},
        call | {"call_id": "a", "arguments": '{"cmd": "ls é"}'},
        call | {"call_id": "b", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": parts("input_text", "a.txt")},
        {"type": "function_call_output", "call_id": "b", "output": "Error: no command"},
        {"role": "user", "content": "Go on."},
    ]
    request = await understood(
        RESPONSES,
        instructions="Be brief.",
        input=items,
        tools=[{"type": "function", "name": "sh", "parameters": SCHEMA, "strict": False}],
        parallel_tool_calls=False,
        reasoning={"effort": "high", "summary": "auto"},
        text={"verbosity": "low"},
        include=["reasoning.encrypted_content"],
        store=True,
        background=False,
        previous_response_id=None,
        prompt_cache_key="thread-1",
        client_metadata={"turn": "1"},
    )
    assert request.messages == HISTORY
    assert request.tools == (Tool("sh", None, SCHEMA),)
    assert (request.reasoning_effort, request.parallel_calls) == ("high", False)


async def test_a_messages_history():
    use = {"type": "tool_use", "name": "sh.run-1"}
    assistant = [
        {"type": "redacted_thinking", "data": "gAAA"},
        {"type": "thinking", "thinking": "Use ls.", "signature": "other"},
        *parts("text", "Looking.", citations=None),
        use | {"id": "a", "input": {"cmd": "ls é"}},
        use | {"id": "b", "input": {}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": parts("text", "a.txt")},
        *parts("text", "Go on.", **CACHED),
        {"type": "tool_result", "tool_use_id": "b", "content": "no command", "is_error": True},
    ]
    label = "x-anthropic-billing-header: cch=fa690;"
    request = await understood(
        MESSAGES,
        system=parts("text", label, "Be brief.", "Be safe.", **CACHED),
        messages=[
            *user("Look"),
            *user("around."),
            {"role": "assistant", "content": assistant},
            *user(results),
        ],
        tools=[{"name": "sh", "input_schema": SCHEMA, "input_examples": [{"cmd": "ls"}], **CACHED}],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        max_tokens=32000,
        thinking={"type": "enabled", "budget_tokens": 1024},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        metadata={"user_id": "u"},
    )
    assert request.messages == HISTORY
    assert request.tools == (Tool("sh", 'Example: {"cmd": "ls"}', SCHEMA),)
    assert (request.tool_choice, request.parallel_calls) == ("required", False)
    assert (request.reasoning_effort, request.reasoning_budget) == ("medium", 1024)


@pytest.mark.parametrize(
    ("change", "effort"),
    [
        ({}, None),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}, "none"),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, "low"),
    ],
)
async def test_thinking_becomes_an_effort(change, effort):
    assert (await understood(MESSAGES, **MESSAGES.body(**HI) | change)).reasoning_effort == effort


async def test_a_result_of_a_search_for_tools():
    found = [{"type": "tool_reference", "tool_name": "grep"}]
    result = {"type": "tool_result", "tool_use_id": "a", "content": found}
    request = await understood(MESSAGES, **MESSAGES.body(messages=user([result])))
    assert "grep" in request.messages[0].text


async def test_allowed_tools_narrow_the_calls_and_not_the_prompt():
    only = [{"type": "function", "name": "delete_files"}]
    choice = {"type": "allowed_tools", "mode": "required", "tools": only}
    body = RESPONSES.body(**HI, tools=[WEATHER, DELETE]) | {"tool_choice": choice}
    request = await understood(RESPONSES, **body)
    assert (len(request.tools), request.tool_choice) == (2, "required")
    assert [tool.name for tool in request.callable_tools] == ["delete_files"]


def allowing(mode, *names):
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}
    return {"tools": [WEATHER], "tool_choice": choice}


PICTURE = "https://example.invalid/a.png"


@pytest.mark.parametrize(
    ("api", "change", "mentions"),
    [
        (CHAT, allowing("auto", "fly"), '"fly", which is not among the tools'),
        (CHAT, allowing("required"), "no tools"),
        (CHAT, {"tool_choice": "allowed_tools"}, "allowed_tools.tools"),
        (CHAT, {"messages": user([{"type": "input_audio"}])}, "text and images"),
        (CHAT, {"messages": user([{"type": []}])}, "text and images"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id: this server stores"),
        (RESPONSES, {"conversation": {"id": "c"}}, "conversation: this server stores"),
        (RESPONSES, {"background": True}, "background: this server stores"),
        (RESPONSES, {"prompt": {"id": "p"}}, "prompt: this server stores"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0].id: "),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "rs_1"}]}, "no message"),
        (RESPONSES, {"input": []}, "input: "),
        (RESPONSES, {"input": [3]}, "input[0]: must be an object"),
        (RESPONSES, {"input": [{"type": "function_call"}]}, "input[0].name: "),
        (
            RESPONSES,
            {"input": user([{"type": "input_file", "file_url": PICTURE}])},
            "text and images",
        ),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, 'tools[0]: the type "web_search"'),
        (RESPONSES, {"tools": [{"type": "mcp", "server_url": PICTURE}]}, '"mcp"'),
        (RESPONSES, {"tool_choice": {"type": "function", "name": "fly"}}, '"fly"'),
        (RESPONSES, {"tool_choice": "required"}, "no tools"),
        (RESPONSES, {"text": {"format": {"type": "json_schema"}}}, "text.format.schema: "),
        (RESPONSES, {"include": ["message.output_text.logprobs"]}, "/v1/chat/completions"),
        (MESSAGES, {"max_tokens": None}, "max_tokens: "),
        (MESSAGES, {"messages": user([])}, "no content"),
        (MESSAGES, {"messages": user([{"type": "document"}])}, "messages[0].content[0]: "),
        (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, '"bash_20250124"'),
        (MESSAGES, {"tool_choice": {"type": "tool"}}, "tool_choice.name"),
        (MESSAGES, {"thread": {"type": "create"}}, "stores no threads"),
        (MESSAGES, {"mcp_servers": [{"url": PICTURE}]}, "mcp_servers: "),
        (MESSAGES, {"context_management": {"edits": [{"type": "compact"}]}}, '"compact"'),
    ],
)
async def test_what_would_change_the_meaning_is_refused(api, change, mentions):
    assert mentions in await refusal(api, **api.body(**HI) | change)


@every_api
@pytest.mark.parametrize(
    "change",
    [
        {"chat_template": "{{ 1 }}"},
        {"vllm_xargs": {"callseal": 1}},
        {"chat_template_kwargs": {"thinking": "<|end_of_text|>"}},
        {"chat_template_kwargs": {"thinking": ["nested"]}},
    ],
)
async def test_a_client_does_not_reach_the_template_or_the_engine(api, change):
    assert (await refusal(api, **api.body(**HI) | change)).startswith(next(iter(change)))


TWO_MODELS = {
    "models": [ModelConfig(model=name, served_names=(name,)) for name in ("m", "org/other")]
}


@every_api
async def test_a_model_is_chosen_by_name(api):
    replay = Replay(**TWO_MODELS)
    for wanted, served in ((None, "m"), ("org/other", "org/other")):
        reply = await replay.http.post(api.path, json=api.body(**HI, model=wanted))
        assert reply.json()["model"] == replay.requests[-1].model == served
    unknown = await replay.http.post(api.path, json=api.body(**HI, model="gpt-4"))
    assert unknown.status_code == 404
    assert '"m" or "org/other"' in api.error(unknown.json())


async def test_the_official_clients_list_models_and_count_tokens():
    async with listening(Replay(**TWO_MODELS, api_key="secret").app) as url:
        strict = {"api_key": "secret", "_strict_response_validation": True}
        gpt = openai.AsyncOpenAI(base_url=f"{url}/v1", **strict)
        claude = anthropic.AsyncAnthropic(base_url=url, **strict)
        for client in (gpt, claude):
            assert [model.id async for model in client.models.list()] == ["m", "org/other"]
            assert (await client.models.retrieve("org/other")).id == "org/other"
        for messages in (claude.messages, claude.beta.messages):
            assert (await messages.count_tokens(model="m", **HI)).input_tokens == 7
            assert (await messages.create(model="m", max_tokens=8, **HI)).content[0].text == "Hi"
        with pytest.raises(openai.NotFoundError, match="stores no responses"):
            await gpt.responses.retrieve("resp_1")
