"""The promises hold in every API, with the real decode loop behind it."""

import json

import pytest

from serve.config import TruncationPolicy
from tests.support.apis import APIS, MESSAGES, RESPONSES, ask, every_api
from tests.support.chat import DELETE, WEATHER, answer_format, tool
from tests.support.ladder import check_api_rung, every_budget, required_and_named
from tests.support.scripted_server import CONTEXT, call, script

RIO = {"city": "Rio de Janeiro", "unit": "celsius"}
RIO_CALL = call("get_weather", json.dumps(RIO))
WIPE = script(call("delete_files", '{"path": "/data/old/cache/one/two"}'))


@every_api
@every_budget
@required_and_named
async def test_every_budget_gives_an_executable_call(scripted, api, budget, tool_choice):
    outcome = await check_api_rung(scripted.http, api, script(RIO_CALL), budget, tool_choice)
    if budget >= 16:
        assert (outcome.calls, outcome.cut) == ([("get_weather", RIO)], False)
    if budget <= 3:
        assert outcome.closure["reason"] == "max_tokens"


@pytest.mark.parametrize(
    ("text", "body"),
    [
        ("Olá\u2028mundo", {}),
        ("one two three", {"max_tokens": 2}),
        (f"Both.\n{RIO_CALL}\n{RIO_CALL}", {"tools": [WEATHER]}),
        (RIO_CALL, {"tools": [WEATHER, DELETE], "choice_logprobs": True}),
        ("12", {"response_format": answer_format({"enum": [1, 12]}), "choice_logprobs": True}),
        ("", {"tools": [WEATHER], "choice_logprobs": True}),
        ("Hi", {"tools": [tool("t", {"a": {"$ref": "a.json"}})], "on_unsupported": "report"}),
    ],
    ids=["text", "cut", "two calls", "records", "last record", "only a record", "unenforced"],
)
async def test_the_three_apis_give_one_reply(scripted, text, body):
    chat, *others = [await ask(scripted.http, api, messages=script(text), **body) for api in APIS]
    assert others == [chat, chat]
    assert bool(chat.records) == ("choice_logprobs" in body)
    assert bool(chat.unenforced) == ("on_unsupported" in body)


@pytest.mark.parametrize("api", [RESPONSES, MESSAGES], ids=lambda api: api.name)
async def test_streamed_records_ride_on_deltas(closing, api):
    body = api.body(messages=script(RIO_CALL), tools=[WEATHER, DELETE], choice_logprobs=True)
    body |= {"stream": True, "on_override": "force"}
    events = api.events((await closing.http.post(api.path, json=body)).text)
    carriers = {event["type"] for event in events if "choice_logprobs" in event}
    assert carriers in ({"content_block_delta"}, {"response.function_call_arguments.delta"})


@every_api
@required_and_named
async def test_by_default_the_model_finishes_a_cut_call(scripted, api, tool_choice):
    body = {"messages": script(RIO_CALL), "tools": [WEATHER], "tool_choice": tool_choice}
    outcome = await ask(scripted.http, api, **body, max_tokens=1)
    assert (outcome.calls, outcome.cut) == ([("get_weather", RIO)], False)
    overrun = outcome.chosen_tokens - 1
    assert outcome.closure == {"reason": "max_tokens", "repairs": [], "overrun_tokens": overrun}


async def test_a_finished_answer_is_a_completed_item(scripted):
    body = {"messages": script("[1, 2, 3]"), "response_format": answer_format({"type": "array"})}
    outcome = await ask(scripted.http, RESPONSES, **body, max_tokens=1)
    assert (outcome.text, outcome.raw["output"][0]["status"]) == ("[1, 2, 3]", "completed")


@every_api
async def test_an_override_is_listed_or_refused(scripted, api):
    bent = call("get_weather", json.dumps(RIO | {"unit": "kelvin"}))
    body = {"messages": script(f"{bent}‖{RIO_CALL}"), "tools": [WEATHER]}
    outcome = await ask(scripted.http, api, **body)
    assert outcome.calls == [("get_weather", RIO)]
    assert outcome.overrides == [
        {"tool": "get_weather", "pointer": "/unit", "keyword": "enum", "wanted": "kelvin"}
    ]
    strict = {"type": "function", "function": WEATHER["function"] | {"on_override": "error"}}
    refused = api.body(**body | {"tools": [strict]})
    response = await scripted.http.post(api.path, json=refused)
    assert (response.status_code, "value_overridden" in response.text) == (422, True)
    streamed = await scripted.http.post(api.path, json=refused | {"stream": True})
    assert api.stream_error(streamed.text) == api.error(response.json())


@every_api
async def test_an_unfinished_call_is_withheld(scripted, api):
    http = scripted.variant(truncation=TruncationPolicy(allowance=2)).http
    outcome = await ask(http, api, messages=WIPE, tools=[DELETE], max_tokens=2)
    assert (outcome.calls, outcome.cut) == ([], True)
    closed = {"name": "delete_files", "arguments": '{"path": "/data"}'}
    assert outcome.closure["withheld"] == [closed]


@every_api
async def test_an_eager_call_that_is_withheld_breaks_only_a_stream(scripted, api):
    http = scripted.variant(truncation=TruncationPolicy(allowance=2)).http
    eager = {"type": "function", "function": DELETE["function"] | {"eager_input_streaming": True}}
    body = api.body(messages=WIPE, tools=[eager], max_tokens=2)
    streamed = await http.post(api.path, json=body | {"stream": True})
    assert "was cut off" in api.stream_error(streamed.text)
    assert "data" in streamed.text.replace("data: ", "").replace("metadata", "")
    assert api.buffered((await http.post(api.path, json=body)).json()).closure["withheld"]


@every_api
async def test_a_cut_call_is_dropped_however_that_is_asked(scripted, api):
    guarded = {"type": "function", "function": DELETE["function"] | {"on_truncation": "drop"}}
    strict = scripted.variant(
        truncation=TruncationPolicy(default="close", never_close=("delete_*",))
    )
    for server, body in (
        (scripted, {"tools": [DELETE], "on_truncation": "drop"}),
        (scripted, {"tools": [guarded], "on_truncation": "close"}),
        (strict, {"tools": [DELETE]}),
    ):
        outcome = await ask(server.http, api, messages=WIPE, max_tokens=4, **body)
        assert (outcome.calls, outcome.cut) == ([], True)
        assert [(r["kind"], r["tool"]) for r in outcome.closure["repairs"]] == [
            ("dropped", "delete_files")
        ]


@every_api
async def test_a_cut_call_is_an_error_if_that_is_asked(scripted, api):
    body = api.body(messages=WIPE, tools=[DELETE], max_tokens=4, on_truncation="error")
    buffered = await scripted.http.post(api.path, json=body)
    assert buffered.status_code == 422
    streamed = await scripted.http.post(api.path, json=body | {"stream": True})
    assert "delete_files" in api.stream_error(streamed.text) == api.error(buffered.json())
    assert "/data" not in streamed.text


@pytest.mark.parametrize(
    ("api", "field"), [(RESPONSES, "text.format"), (MESSAGES, "output_config.format")]
)
async def test_a_bad_format_is_named_as_the_client_wrote_it(scripted, api, field):
    body = api.body(messages=script("Hi"), response_format=answer_format({"enum": []}))
    response = await scripted.http.post(api.path, json=body | {"stream": True})
    assert response.status_code == 400
    assert api.error(response.json()).startswith(f"{field}, ")


async def test_counted_tokens_are_those_of_the_prompt(scripted):
    body = {"messages": script("Hi"), "tools": [WEATHER], "system": "Be brief."}
    counted = await scripted.http.post("/v1/messages/count_tokens", json=MESSAGES.body(**body))
    outcome = await ask(scripted.http, MESSAGES, **body)
    assert counted.json() == {"input_tokens": outcome.prompt_tokens}


async def test_a_prompt_that_is_too_long_can_still_be_counted(scripted):
    body = MESSAGES.body(messages=script("word " * CONTEXT))
    counted = await scripted.http.post("/v1/messages/count_tokens", json=body)
    assert counted.json()["input_tokens"] > CONTEXT
    refused = await scripted.http.post(MESSAGES.path, json=body)
    assert MESSAGES.error(refused.json()).startswith("prompt is too long")


async def test_a_stop_sequence_is_named(scripted):
    body = {"messages": script("one two three"), "stop_sequences": ["four", " two"]}
    reply = (await ask(scripted.http, MESSAGES, **body)).raw
    assert reply["content"] == [{"type": "text", "text": "one"}]
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", " two")


async def test_only_an_allowed_tool_is_called(scripted):
    only = {"type": "function", "function": {"name": "delete_files"}}
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [only]}}
    body = {"messages": script(RIO_CALL), "tools": [WEATHER, DELETE], "max_tokens": 8}
    outcome = await ask(scripted.http, APIS[0], **body, on_truncation="close", tool_choice=choice)
    assert {name for name, _ in outcome.calls} == {"delete_files"}


@every_api
async def test_a_name_may_have_dots_and_dashes(scripted, api):
    offered = tool("github.list-issues", {})
    outcome = await ask(
        scripted.http, api, messages=script(call("github.list-issues", "{}")), tools=[offered]
    )
    assert outcome.calls == [("github.list-issues", {})]


@every_api
async def test_a_template_option_must_be_on_the_list(scripted, api):
    async def post(**options):
        body = api.body(messages=script("Hi"), chat_template_kwargs=options)
        return await scripted.http.post(api.path, json=body)

    assert (await post(enable_thinking=False)).status_code == 200
    assert "chat_template" in api.error((await post(chat_template="plain")).json())
