"""Records of decisions, and closings by the model's preference.

The scripted model gives the token that it wants 0.9, and any other next to nothing.
"""

import asyncio
import json
import math

import pytest

from serve.calibration import Calibration
from serve.decode.scoring import ending, records
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    chosen_tokens,
    essence,
    join_stream,
    named,
    repairs_of,
    tool,
)
from tests.support.scripted_server import SLOTS, call, script

OSLO = call("get_weather", '{"city": "Oslo", "unit": "fahrenheit"}')
DRY_RUN = call("delete_files", '{"path": "/data", "dry_run": true}')
REFUNDS = ["refund", "refund_full", "refund_partial", "escalate"]
PET = {
    "oneOf": [
        {"properties": {"kind": {"const": "cat"}}, "required": ["kind"]},
        {
            "properties": {
                "kind": {"const": "giraffe"},
                "tall": {"type": "boolean"},
                "age": {"type": "integer"},
            },
            "required": ["kind", "tall", "age"],
        },
    ],
    "type": "object",
}


def summary(choice):
    return [(r["call"], r["pointer"], r["kind"], r["chosen"]) for r in choice["choice_logprobs"]]


def posteriors(record):
    return {json.dumps(option["value"]): option["posterior"] for option in record["options"]}


async def recorded(server, text, wanted=True, **body):
    """The choice, once its stream has agreed with it and asking has changed nothing."""
    body["messages"] = script(text)
    reply = await server.buffered(**body, choice_logprobs=wanted)
    streamed = join_stream(await server.chunks(**body, choice_logprobs=wanted))
    assert essence(reply) == essence(streamed) == essence(await server.buffered(**body))
    assert (
        streamed["choices"][0].get("choice_logprobs", []) == reply["choices"][0]["choice_logprobs"]
    )
    return reply["choices"][0]


async def test_each_decision_of_two_calls_has_a_record(scripted):
    choice = await recorded(scripted, f"{OSLO}\n{DRY_RUN}", tools=[WEATHER, DELETE])
    assert summary(choice) == [
        (None, None, "call", "call"),
        (0, None, "tool", "get_weather"),
        (0, "", "key", "city"),
        (0, "/unit", "enum", "fahrenheit"),
        (1, None, "tool", "delete_files"),
        (1, "", "key", "path"),
        (1, "/dry_run", "boolean", True),
    ]
    for record in choice["choice_logprobs"][1:]:
        assert posteriors(record)[json.dumps(record["chosen"])] > 0.999
        assert record["probed_mass"] == pytest.approx(0.9, abs=1e-3)
        assert "unscored" not in record
    assert posteriors(choice["choice_logprobs"][0]) == pytest.approx(
        {'"call"': 0.9, '"answer"': 0.1}
    )


async def test_a_call_after_prose_is_scored_in_that_context(scripted):
    choice = await recorded(
        scripted, "Let me look.\n" + OSLO, {"kinds": ["call", "tool"]}, tools=[DELETE, WEATHER]
    )
    assert summary(choice) == [(None, None, "call", "answer"), (0, None, "tool", "get_weather")]
    assert choice["choice_logprobs"][1]["probed_mass"] > 0.89


@pytest.mark.parametrize(
    ("values", "wanted", "tokens"),
    [
        (REFUNDS, "refund", 2),
        (REFUNDS, "refund_partial", 2),
        (REFUNDS, "escalate", 1),
        (["get_a", "get_b"], "get_b", 2),
        (["", "a"], "", 1),
        ([1, 10, 1.5], 1, 2),
        ([1, 10, 1.5], 1.5, 2),
        ([1, 10, 1.5], 10, 1),
        ([None, "none"], None, 1),
    ],
)
@pytest.mark.parametrize("last", [False, True])
async def test_an_option_is_weighed_up_to_the_token_that_tells_it_apart(
    scripted, values, wanted, tokens, last
):
    route = tool("route", {"to": {"enum": values}, "why": {"type": "string"}}, ["to"])
    arguments = {"to": wanted} if last else {"to": wanted, "why": "x"}
    text = call("route", json.dumps(arguments))
    choice = await recorded(scripted, text, {"pointers": ["/to"]}, tools=[route])
    (record,) = choice["choice_logprobs"]
    assert (record["call"], record["chosen"]) == (0, wanted)
    assert [option["value"] for option in record["options"]] == values
    logprob = record["options"][values.index(wanted)]["logprob"]
    assert logprob == pytest.approx(tokens * math.log(0.9), abs=0.01)
    assert sum(posteriors(record).values()) == pytest.approx(1)


async def test_a_formatted_answer_has_records_for_its_unions(scripted):
    schema = {
        "properties": {
            "pet": PET,
            "name": {"type": ["string", "null"]},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
        },
        "type": "object",
    }
    text = '{"pet": {"kind": "cat"}, "name": "/x", "tags": []}'
    wanted = {"kinds": ["union", "enum"]}
    choice = await recorded(scripted, text, wanted, response_format=answer_format(schema))
    assert summary(choice) == [
        (None, "/pet/kind", "union", "cat"),
        (None, "/name", "union", "string"),
    ]


@pytest.mark.parametrize(("values", "text"), [([1, 10], "1"), ([1, 1.5], "1"), (["a", "b"], '"b"')])
async def test_an_answer_that_is_one_bare_value(scripted, values, text):
    choice = await recorded(scripted, text, response_format=answer_format({"enum": values}))
    assert summary(choice) == [(None, "", "enum", json.loads(text))]
    assert posteriors(choice["choice_logprobs"][0])[text] > 0.999


async def test_a_tools_record_streams_ahead_of_its_arguments(scripted):
    body = {"tools": [WEATHER, DELETE], "tool_choice": "required", "choice_logprobs": True}
    parts = [c["choices"][0] for c in (await scripted.chunks(messages=script(OSLO), **body))[:-1]]
    first_record = next(n for n, part in enumerate(parts) if "choice_logprobs" in part)
    assert first_record < next(n for n, part in enumerate(parts) if "tool_calls" in part["delta"])


async def test_a_dropped_call_has_no_record_but_that_it_was_a_call(scripted):
    body = {"tools": [WEATHER, DELETE], "max_tokens": 4, "on_truncation": "drop"}
    assert summary(await recorded(scripted, OSLO, **body)) == [(None, None, "call", "call")]


async def test_asking_for_nothing_costs_nothing(scripted):
    for wanted in (False, {"pointers": ["/absent"]}):
        body = {"messages": script(OSLO), "tools": [WEATHER, DELETE], "choice_logprobs": wanted}
        reply, counts = await scripted.counted(scripted.buffered(**body))
        assert reply["usage"]["completion_tokens_details"]["scoring_passes"] == 0
        assert counts["admissions"] == 1


async def test_options_past_the_limit_are_listed_and_not_guessed(scripted, monkeypatch):
    monkeypatch.setattr(records, "MAX_PASSES_A_DECISION", 2)
    values = ["refund_full", "refund_partial", "ship_now", "ship_later", "ignore"]
    route = tool("route", {"to": {"enum": values}}, ["to"])
    body = {"tools": [route], "tool_choice": "required", "choice_logprobs": True}
    reply = await scripted.buffered(messages=script(call("route", '{"to": "ship_now"}')), **body)
    (record,) = reply["choices"][0]["choice_logprobs"]
    assert record["unscored"] == values[:2]
    assert [option["value"] for option in record["options"]] == values[2:]
    assert reply["usage"]["completion_tokens_details"]["scoring_passes"] == 2


async def test_more_options_than_one_pass_can_name(scripted):
    pick = tool("pick", {"n": {"enum": list(range(100, 250))}}, ["n"])
    choice = await recorded(
        scripted, call("pick", '{"n": 249}'), tools=[pick], tool_choice="required"
    )
    (record,) = choice["choice_logprobs"]
    assert len(record["options"]) == 150
    assert posteriors(record)["249"] > 0.99


async def test_a_calibration_changes_only_the_posterior(scripted):
    server = scripted.variant(calibration=Calibration(temperatures={"call": 2.0}))
    (record,) = (await recorded(server, OSLO, {"kinds": ["call"]}, tools=[WEATHER]))[
        "choice_logprobs"
    ]
    assert record["temperature"] == 2
    assert record["options"][0] == pytest.approx(
        {"value": "call", "logprob": math.log(0.9), "posterior": 0.75}
    )


async def test_scoring_cannot_deadlock_on_slots(closing):
    body = {"messages": script(OSLO), "tools": [WEATHER, DELETE], "choice_logprobs": True}
    requests = (closing.buffered(**body, max_tokens=1 + n) for n in range(3 * SLOTS))
    for reply in await asyncio.gather(*requests):
        assert summary(reply["choices"][0])[1] == (0, None, "tool", "get_weather")


@pytest.mark.parametrize("wanted", REFUNDS)
@pytest.mark.parametrize("budget", [1, 2])
async def test_a_cut_takes_the_likeliest_tool_and_value(closing, wanted, budget):
    tools = [tool(name, {"how": {"enum": REFUNDS}}, ["how"]) for name in REFUNDS]
    text = call(wanted, json.dumps({"how": wanted}))
    choice = await closing.choice(text, tools=tools, max_tokens=budget, parallel_tool_calls=False)
    assert calls_of(choice) == [(wanted, {"how": wanted})]
    assert ("/how", "chosen") in repairs_of(choice)


async def test_a_cut_inside_an_enum_value_keeps_what_was_streamed(closing):
    route = tool("route", {"to": {"enum": REFUNDS}}, ["to"])
    body = {"tools": [route], "tool_choice": named(route), "max_tokens": 1}
    choice = await closing.choice(call("route", '{"to": "refund_partial"}'), **body)
    assert calls_of(choice) == [("route", {"to": "refund_partial"})]
    assert repairs_of(choice) == [("/to", "chosen"), ("", "cut")]


@pytest.mark.parametrize(
    ("value", "is_null"),
    [
        ({"type": "boolean", "nullable": True}, False),
        ({"type": "string", "enum": ["a", None], "nullable": True}, False),
        ({"type": ["boolean", "null"]}, True),
    ],
)
async def test_a_cut_chooses_no_null_that_only_nullable_allows(closing, value, is_null):
    row = {"type": "object", "properties": {"a/b": value}, "required": ["a/b"]}
    rows = {"type": "array", "items": row, "minItems": 2}  # The budget ends before the second.
    mark = tool("mark", {"rows": rows}, ["rows"])
    first = "a" if "enum" in value else True
    text = call("mark", json.dumps({"rows": [{"a/b": first}, {"a/b": None}]}))
    choice = await closing.choice(text, tools=[mark], tool_choice=named(mark), max_tokens=1)
    assert_executable(choice, [mark])
    assert (calls_of(choice)[0][1]["rows"][1]["a/b"] is None) == is_null


async def test_a_chosen_branch_is_closed_as_that_branch_needs(closing):
    adopt = tool("adopt", {"pet": PET}, ["pet"])
    text = call("adopt", '{"pet": {"kind": "giraffe", "tall": false, "age": 3}}')
    choice = await closing.choice(text, tools=[adopt], max_tokens=1)
    assert_executable(choice, [adopt])
    assert calls_of(choice)[0][1]["pet"]["kind"] == "giraffe"
    assert repairs_of(choice)[0] == ("/pet/kind", "chosen")
    assert len(set(repairs_of(choice))) == len(repairs_of(choice))


async def test_past_the_limit_on_passes_a_value_is_filled(closing):
    keys = [f"flag{letter}" for letter in "abcdefghijklmnopqr"]
    flags = tool("flags", {key: {"type": "boolean"} for key in keys}, keys)
    reply = await closing.reply(call("flags", "{"), tools=[flags], max_tokens=1)
    kinds = [kind for pointer, kind in repairs_of(reply["choices"][0]) if pointer]
    assert kinds == ["chosen"] * ending.MAX_CLOSING_PASSES + ["filled"] * 2
    assert (
        reply["usage"]["completion_tokens_details"]["scoring_passes"] == ending.MAX_CLOSING_PASSES
    )


@pytest.mark.parametrize(
    "option",
    [
        {"type": "array", "items": {"enum": ["read", "write"]}, "default": ["read", "write"]},
        {"properties": {"dry": {"type": "boolean"}, "at": {}}, "default": {"dry": True, "at": "/"}},
    ],
)
async def test_a_default_that_holds_listed_values_is_kept_whole(closing, option):
    run = tool("run", {"option": option}, ["option"])
    choice = await closing.choice(
        call("run", '{"option": {"dry": false}}'), tools=[run], max_tokens=1
    )
    assert calls_of(choice) == [("run", {"option": option["default"]})]
    assert repairs_of(choice) == [("/option", "filled"), ("", "cut")]


async def test_every_repair_is_listed_in_writing_order(closing):
    flag = {"type": "boolean"}
    inner = {"type": "object", "properties": {"e": flag}, "required": ["e"]}
    nested = tool("nested", {"a": {"type": "string"}, "o": inner, "p": flag}, ["a", "o", "p"])
    text = call("nested", '{"a": "one two three", "o": {"e": true}, "p": false}')
    choice = await closing.choice(text, tools=[nested], tool_choice=named(nested), max_tokens=2)
    assert repairs_of(choice) == [
        ("/a", "cut"),
        ("/o/e", "chosen"),
        ("/o", "filled"),
        ("/p", "chosen"),
        ("", "cut"),
    ]


async def test_a_number_that_the_model_finished_is_not_chosen_again(closing):
    size = tool("size", {"n": {"enum": [1, 10]}, "s": {"type": "string"}, "t": {}}, ["n"])
    text = call("size", '{"n": 1, "s": "hello"}')
    choice = await closing.choice(text, tools=[size], tool_choice=named(size), max_tokens=3)
    assert calls_of(choice) == [("size", {"n": 1})]
    assert ("/n", "chosen") not in repairs_of(choice)


async def test_a_whole_call_is_streamed_ahead_of_the_error_for_a_cut_one(scripted, monkeypatch):
    async def slow_score(*arguments, score=records.score):
        await asyncio.sleep(0.5)
        return await score(*arguments)

    monkeypatch.setattr(records, "score", slow_score)
    body = {"tools": [WEATHER, DELETE], "tool_choice": "required", "on_truncation": "error"}
    first = chosen_tokens(await scripted.reply(OSLO, **body))
    budget = first + 3  # It ends inside the second call's path.
    body |= {"messages": script(f"{OSLO}\n{DRY_RUN}"), "max_tokens": budget, "stream": True}
    for wanted in (False, True):
        lines = (await scripted.post(**body, choice_logprobs=wanted)).text.split("\n\n")
        *chunks, last = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        assert last["error"]["code"] == "truncated"
        deltas = [
            each for chunk in chunks for each in chunk["choices"][0]["delta"].get("tool_calls", ())
        ]
        arguments = "".join(each["function"]["arguments"] for each in deltas)
        assert arguments == '{"city": "Oslo", "unit": "fahrenheit"}'
