"""What becomes of a reply when a hard budget or its context ends."""

import json

import jsonschema_rs
import pytest

import closer
from serve.config import TruncationPolicy
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    chosen_tokens,
    named,
    repairs_of,
    tool,
)
from tests.support.scripted_server import CONTEXT, call, script

RIO = call("get_weather", '{"city": "Rio de Janeiro", "unit": "fahrenheit"}')
DRY_RUN = call("delete_files", '{"path": "/data", "dry_run": true}')


async def every_cut(server, text, **body):
    """The choice at each budget that is too small for the whole text."""
    whole = await server.reply(text, **body)
    assert whole["choices"][0]["finish_reason"] != "length"
    choices = []
    for budget in range(1, chosen_tokens(whole)):
        reply = await server.reply(text, **body, max_tokens=budget)
        assert chosen_tokens(reply) == budget
        assert reply["choices"][0]["finish_reason"] == "length"
        assert reply["choices"][0]["closure"]["reason"] == "max_tokens"
        choices.append(reply["choices"][0])
    return choices


async def test_closure_says_what_was_written(closing):
    choice = await closing.choice(RIO, tools=[WEATHER], tool_choice="required", max_tokens=3)
    assert calls_of(choice)[0][1]["city"] == "Rio de"
    assert choice["closure"]["repairs"] == [
        {"call": 0, "pointer": "/city", "kind": "cut"},
        {"call": 0, "pointer": "/unit", "kind": "chosen"},
        {"call": 0, "pointer": "", "kind": "cut"},
    ]


async def test_a_forced_quote_does_not_begin_a_value(closing):
    greet = tool("greet", {"to": {"type": "string", "default": "world"}}, ["to"])
    choice = await closing.choice(call("greet", '{"to": "Ada"}'), tools=[greet], max_tokens=1)
    assert calls_of(choice) == [("greet", {"to": "world"})]
    assert repairs_of(choice) == [("/to", "filled"), ("", "cut")]


async def test_a_number_is_not_reported_cut_once_its_comma_is_written(closing):
    move = tool("move", {"x": {"type": "integer"}, "y": {"type": "integer"}, "z": {}}, ["x"])
    choices = await every_cut(closing, call("move", '{"x": 125, "z": 7}'), tools=[move])
    whole = [repairs_of(each) for each in choices if calls_of(each) == [("move", {"x": 125})]]
    assert whole[0] == [("/x", "cut"), ("", "cut")]
    assert whole[-1] == [("", "cut")]


async def test_every_cut_of_a_nested_call_is_executable(closing):
    stop = {"type": "object", "properties": {"at": {"type": "number", "minimum": 100}}}
    trip = tool(
        "plan",
        {
            "title": {"type": "string", "minLength": 4},
            "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{4}$"},
            "stops": {"type": "array", "items": stop | {"required": ["at"]}, "minItems": 2},
            "note": {"type": ["string", "null"]},
        },
        ["title", "code", "stops"],
    )
    arguments = (
        '{"title": "東京 🦦 \\ud83e\\udda6\\n", "stops": [{"at": 1234.5}, {"at": 100}], '
        '"note": null, "code": "AB-1234"}'
    )
    for choice in await every_cut(closing, call("plan", arguments), tools=[WEATHER, trip]):
        assert_executable(choice, [trip])


async def test_an_optional_key_is_never_given_an_invented_value(closing):
    mail = tool("mail", {key: {"type": "string"} for key in ("to", "cc", "bcc")}, ["to"])
    text = call("mail", '{"cc": "bob", "to": "ada", "bcc": "eve"}')
    for choice in await every_cut(closing, text, tools=[mail]):
        arguments = calls_of(choice)[0][1]
        assert all(arguments[key] for key in arguments.keys() - {"to"}), arguments


async def test_auto_invents_no_call(closing):
    choices = await every_cut(closing, "Let me look.\n" + RIO, tools=[WEATHER])
    assert [len(calls_of(choice)) for choice in choices[:6]] == [0, 0, 0, 0, 1, 1]
    assert choices[0]["closure"] == {"reason": "max_tokens", "repairs": []}


async def test_a_tool_that_the_cut_left_open_is_the_models_choice(closing):
    reply = await closing.reply(RIO, tools=[DELETE, WEATHER], max_tokens=1)
    assert calls_of(reply["choices"][0])[0][0] == "get_weather"
    assert repairs_of(reply["choices"][0])[0] == (None, "chosen")
    assert reply["usage"]["completion_tokens_details"]["scoring_passes"] == 2, "tool and unit"


@pytest.mark.parametrize("tools", [[WEATHER], [WEATHER, DELETE]])
async def test_a_second_call_that_has_only_begun_is_discarded(closing, tools):
    first = chosen_tokens(await closing.reply(RIO, tools=tools, parallel_tool_calls=False))
    for budget, calls in ((first, 1), (first + 1, 1), (first + 2, 1), (first + 3, 2)):
        choice = await closing.choice(f"{RIO}\n{RIO}", tools=tools, max_tokens=budget)
        assert (len(calls_of(choice)), choice["finish_reason"]) == (calls, "length")
        assert {repair["call"] for repair in choice["closure"]["repairs"]} <= {1}


@pytest.mark.parametrize("asks", [{}, {"on_truncation": "close"}])
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_never_close_delivers_no_cut(closing, asks, tool_choice):
    server = closing.variant(
        truncation=TruncationPolicy(default="close", never_close=("delete_*",))
    )
    body = {"tools": [WEATHER, DELETE], "parallel_tool_calls": False, "tool_choice": tool_choice}
    for choice in await every_cut(server, DRY_RUN, **body, **asks):
        assert not calls_of(choice)
        assert choice["closure"]["repairs"] == [
            {"call": None, "pointer": None, "kind": "dropped", "tool": "delete_files"}
        ]
    assert calls_of(await server.choice(RIO, **body, max_tokens=3))


async def test_never_close_holds_when_only_the_name_was_left_to_choose(closing):
    server = closing.variant(truncation=TruncationPolicy(default="close", never_close=("wipe",)))
    tools = [WEATHER, tool("wipe", {})]
    choice = await server.choice(call("wipe", "{}"), tools=tools, max_tokens=1)
    assert (calls_of(choice), repairs_of(choice)) == ([], [(None, "dropped")])


async def test_a_guarded_call_is_streamed_whole(closing):
    chunks = await closing.chunks(messages=script(DRY_RUN), tools=[DELETE], on_truncation="drop")
    (piece,) = [p for c in chunks[:-1] for p in c["choices"][0]["delta"].get("tool_calls", ())]
    assert json.loads(piece["function"]["arguments"]) == {"path": "/data", "dry_run": True}


async def test_a_dropped_call_leaves_the_ones_before_it(closing):
    body = {"tools": [WEATHER, DELETE], "on_truncation": "drop"}
    last = (await every_cut(closing, f"{RIO}\n{DRY_RUN}", **body))[-3]
    assert [name for name, _ in calls_of(last)] == ["get_weather"]
    assert repairs_of(last) == [(None, "dropped")]


async def test_on_truncation_error(closing):
    body = {"messages": script(RIO), "tools": [WEATHER], "on_truncation": "error", "max_tokens": 3}
    response = await closing.post(**body)
    assert response.status_code == 422
    assert "get_weather" in response.json()["error"]["message"]
    chunks = await closing.chunks(**body)
    assert chunks[-1] == response.json()
    assert not any("tool_calls" in chunk["choices"][0]["delta"] for chunk in chunks[:-1])
    assert (await closing.post(**body | {"max_tokens": 64})).status_code == 200


async def test_a_tools_own_setting_wins_over_the_request_and_the_server(closing):
    server = closing.variant(truncation=TruncationPolicy(default="error"))
    body = {"messages": script(RIO), "max_tokens": 3}
    assert (await server.post(**body, tools=[WEATHER])).status_code == 422
    dropped = await server.buffered(**body, tools=[WEATHER], on_truncation="drop")
    assert not calls_of(dropped["choices"][0])
    its_own = {"type": "function", "function": WEATHER["function"] | {"on_truncation": "close"}}
    closed = await server.buffered(**body, tools=[its_own], on_truncation="drop")
    assert calls_of(closed["choices"][0])


async def test_every_cut_of_a_formatted_answer_fits(closing):
    schema = {"type": "array", "items": {"type": "integer", "minimum": 1000}, "minItems": 3}
    body = {"response_format": answer_format(schema)}
    for choice in await every_cut(closing, "[12345, 6789, 1000000]", **body):
        jsonschema_rs.validate(schema, json.loads(choice["message"]["content"]))
        assert {repair["call"] for repair in choice["closure"]["repairs"]} == {None}


@pytest.mark.parametrize("jumps", [True, False])
async def test_the_context_window_closes_a_call_at_any_point(closing, jumps):
    server = closing.variant(jumps=jumps)
    body = {"tools": [DELETE, WEATHER], "tool_choice": "required"}
    usage = (await server.reply(RIO, **body))["usage"]
    for room in range(1, usage["completion_tokens"] - 8):
        padding = " a" * (CONTEXT - usage["prompt_tokens"] - room)
        reply = await server.buffered(
            messages=[{"role": "user", "content": f"⟦{RIO}⟧{padding}"}], **body
        )
        assert reply["usage"]["prompt_tokens"] == CONTEXT - room
        assert reply["choices"][0]["closure"]["reason"] == "context"
        assert_executable(reply["choices"][0], [DELETE, WEATHER])


async def test_forced_text_longer_than_the_context_is_still_delivered(closing):
    long = tool("long", {"all": {"type": "array", "items": {"const": 7}, "minItems": 900}}, ["all"])
    choice = await closing.choice("", tools=[long], tool_choice=named(long))
    assert calls_of(choice) == [("long", {"all": [7] * 900})]
    assert choice["closure"]["reason"] == "context"


async def test_a_cursor_past_its_work_limit_fails_only_that_request(closing, monkeypatch):
    def too_much(*_, **__):
        raise closer.WorkLimitError("/properties/city", "", "too many steps")

    monkeypatch.setattr(closer.Cursor, "close", too_much)
    failed = await closing.post(messages=script(RIO), tools=[WEATHER], max_tokens=3)
    assert failed.status_code == 400
    assert failed.json()["error"]["message"].startswith('tool "get_weather", /properties/city')
    assert calls_of(await closing.choice(RIO, tools=[WEATHER]))
