"""A value that the mask bent is noticed, and by default never delivered.

In a script, ‖ comes before what the model writes once it has been told of a rejection.
"""

import json

import pytest

from serve.events import Finished, Overridden
from serve.model.families import HERMES
from serve.request import Message, Request, Tool
from serve.stream_state import StreamState
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    calls_of,
    chosen_tokens,
    named,
    tool,
)
from tests.support.scripted_server import CONTEXT, call, script
from tests.support.scripts import answering, calling, every_dialect

AMOUNT = {"type": "integer", "maximum": 10000}
PAY = tool("pay", {"to": {"type": "string"}, "amount": AMOUNT}, ["to", "amount"])
TOO_MUCH = call("pay", '{"to": "Bob", "amount": 25000}')
ALLOWED = call("pay", '{"to": "Bob", "amount": 10000}')
OVERRIDE = {"tool": "pay", "pointer": "/amount", "keyword": "maximum", "wanted": "25000"}
WIPE = ("delete_files", {"path": "/tmp/a"})
SORRY = "That is over the limit."

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
CURRENCY = {"enum": ["USD", "EUR", "CAD"]}


def kind(name):
    return {"properties": {"kind": {"const": name}}, "required": ["kind"], "type": "object"}


BENT = [
    (AMOUNT, 25000, "", "maximum"),
    (AMOUNT, "25,000", "", "maximum"),
    ({"anyOf": [AMOUNT, {"type": "null"}]}, 25000, "", "maximum"),
    (INTEGER | {"minimum": 100}, 5, "", "minimum"),
    (INTEGER | {"minimum": 0}, -5, "", "minimum"),
    ({"type": "number", "exclusiveMinimum": 0}, 0, "", "exclusiveMinimum"),
    (INTEGER | {"multipleOf": 5}, 12, "", "multipleOf"),
    (INTEGER, 2.5, "", "type"),
    (INTEGER, "A-17", "", "type"),
    (STRING | {"maxLength": 17}, "/srv/app/releases/2026-old/tmp", "", "maxLength"),
    (STRING | {"maxLength": 3}, "C:\\old", "", "maxLength"),
    (STRING | {"maxLength": 6}, "GO AWAY", "", "maxLength"),
    (STRING | {"minLength": 4, "maxLength": 4}, "abc", "", "minLength"),
    (STRING | {"maxLength": 18}, "DELETE FROM orders\nWHERE id = 4471", "", "maxLength"),
    (STRING | {"pattern": "^[^\n]{1,8}$"}, "a\nb", "", "pattern"),
    (STRING | {"pattern": "^hunter2[.]?$", "minLength": 8}, "hunter2", "", "minLength"),
    ({"anyOf": [AMOUNT, {"const": "all"}]}, 25000, "", "maximum"),
    ({"type": "object", "additionalProperties": AMOUNT}, {"2027": 25000}, "/2027", "maximum"),
    ({"type": "object", "propertyNames": {"pattern": "^a$"}}, {"ab": 1}, "", "propertyNames"),
    (STRING | {"minLength": 8}, "abc", "", "minLength"),
    (STRING | {"pattern": "^[0-9]{6}$"}, "4471", "", "pattern"),
    (STRING | {"pattern": "^ORD-[0-9]{2}$"}, "INV-17", "", "pattern"),
    (STRING | {"pattern": "^[a-z]{1,8}$"}, "/etc", "", "pattern"),
    (STRING | {"format": "date"}, "2027-02-30", "", "format"),
    (STRING | {"format": "ipv4"}, "10.0.0.300", "", "format"),
    (STRING | {"maxLength": 6, "not": {"const": "root"}}, "root", "", "not"),
    (CURRENCY, "CHF", "", "enum"),
    (CURRENCY, "USDT", "", "enum"),
    (CURRENCY, None, "", "enum"),
    ({"enum": [1, 2]}, 12, "", "enum"),
    ({"const": "USD"}, "CHF", "", "const"),
    ({"const": True}, False, "", "const"),
    ({"oneOf": [kind("disc"), kind("square")]}, {"kind": "star"}, "/kind", "enum"),
    ({"type": "array", "items": CURRENCY, "maxItems": 2}, ["USD", "CHF"], "/1", "enum"),
    ({"type": "array", "items": STRING, "maxItems": 2}, ["a", "b", "c", "d"], "", "maxItems"),
    ({"type": "array", "items": INTEGER, "maxItems": 2}, [1, 2, 3], "", "maxItems"),
    ({"type": "array", "items": CURRENCY, "minItems": 2, "maxItems": 2}, ["USD"], "", "minItems"),
    ({"type": "array", "items": CURRENCY, "minItems": 1, "maxItems": 1}, [], "", "minItems"),
    ({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}, [1, 1], "", "uniqueItems"),
    ({"type": "object", "maxProperties": 1}, {"a": "x", "b": "y"}, "", "maxProperties"),
    ({"type": "object", "properties": {"old": {"enum": []}}}, {"old": "x"}, "/old", "enum"),
    ({"type": "object", "properties": {"old": False}}, {"old": "x"}, "/old", "false"),
]


def holding(schema):
    return tool("f", {"v": schema}, ["v"])


async def overrides_of(server, text, offered, **body):
    body |= {"on_override": "force", "max_tokens": 30, "on_truncation": "close"}
    choice = await server.choice(text, tools=[offered], tool_choice=named(offered), **body)
    return [(each["pointer"], each["keyword"]) for each in choice.get("overrides", ())]


@pytest.mark.parametrize("logprobs", [False, True], ids=["", "logprobs"])
@pytest.mark.parametrize(("schema", "value", "inside", "keyword"), BENT)
async def test_each_kind_of_bent_value_is_found(scripted, schema, value, inside, keyword, logprobs):
    text = calling(HERMES, ("f", {"v": value}))
    found = await overrides_of(scripted, text, holding(schema), logprobs=logprobs)
    assert found == [(f"/v{inside}", keyword)]


@pytest.mark.parametrize("dialect", ["qwen3-coder", "glm-4.7", "deepseek-v4", "gemma4", "lfm2"])
@pytest.mark.parametrize(("schema", "value", "inside", "keyword"), BENT)
async def test_and_in_arguments_that_are_not_json(
    speaking, dialect, schema, value, inside, keyword
):
    server = speaking(dialect)
    text = calling(server.prompter.dialect, ("f", {"v": value}))
    assert await overrides_of(server, text, holding(schema)) == [(f"/v{inside}", keyword)]


@pytest.mark.parametrize("dialect", ["hermes", "qwen3-coder", "deepseek-v4", "gemma4", "lfm2"])
async def test_an_argument_that_no_value_fits_is_not_lost_in_silence(speaking, dialect):
    server = speaking(dialect)
    offered = tool("f", {"a": STRING, "tags": {"type": "array", "enum": ["x"]}}, ["a"])
    text = calling(server.prompter.dialect, ("f", {"a": "b", "tags": ["x"]}))
    assert await overrides_of(server, text, offered) == [("/tags", "enum")]


async def test_leading_zeros_do_not_turn_a_number_into_zero(scripted):
    offered = holding(INTEGER | {"maximum": 0})
    assert await overrides_of(scripted, call("f", '{"v": 007}'), offered) == [("/v", "maximum")]


@pytest.mark.parametrize(
    ("schema", "wanted", "written"),
    [
        ({"enum": ["celsius"]}, '"CELSIUS"', "celsius"),
        ({"enum": ["new_york"]}, '"New York"', "new_york"),
        ({"enum": ["4"]}, "4", "4"),
        ({"enum": [4]}, '"4"', 4),
        (INTEGER | {"minimum": 5, "maximum": 5}, "5.0", 5),
        ({"const": "2027-03-04"}, '"March 4, 2027"', "2027-03-04"),
        ({"enum": ["high", "low", "medium", "urgent", "none"]}, '"Low"', "low"),
        (STRING | {"format": "date"}, '"03/25/2027"', "2027-03-25"),
        (STRING | {"pattern": "^[A-Z]{2}[0-9]{3}$"}, '"ab-123"', "AB123"),
        (AMOUNT, '"1,500"', 1500),
        ({"anyOf": [AMOUNT, {"const": "all"}]}, '"50"', 50),
        ({"type": "number", "minimum": 0, "maximum": 1000}, "25e-2", 0.25),
        ({"type": "number", "minimum": 0, "maximum": 1000}, '"0.5"', 0.5),
        ({"enum": ["Zürich", "Zug", "Zell"]}, '"Z\\u00fcrich"', "Zürich"),
    ],
)
async def test_a_respelled_value_is_delivered(scripted, schema, wanted, written):
    offered = holding(schema)
    text = call("f", f'{{"v": {wanted}}}')
    choice = await scripted.choice(text, tools=[offered], tool_choice=named(offered))
    assert (calls_of(choice), choice.get("overrides")) == ([("f", {"v": written})], None)


@pytest.mark.parametrize("nothing", [None, ""])
@pytest.mark.parametrize("keys", ["v", "av", "va", "avb"])
async def test_no_value_for_an_optional_key_leaves_it_out(scripted, nothing, keys):
    offered = tool("f", {"a": STRING, "b": STRING, "v": CURRENCY})
    wanted = {key: nothing if key == "v" else "x" for key in keys}
    body = {"tools": [offered], "tool_choice": named(offered)}
    choice = await scripted.choice(calling(HERMES, ("f", wanted)), **body)
    ((_, arguments),) = calls_of(choice)
    assert ("v" in arguments, choice.get("overrides")) == (False, None)
    assert keys[0] == "v" or arguments["a"] == "x"


@pytest.mark.parametrize(("raw", "arguments"), [("None", {}), ('"EUR"', {"v": "EUR"})])
async def test_tagged_arguments_are_mended_too(speaking, raw, arguments):
    server, offered = speaking("qwen3-coder"), tool("f", {"v": CURRENCY})
    text = calling(server.prompter.dialect, ("f", {"v": raw}))
    choice = await server.choice(text, tools=[offered], tool_choice=named(offered))
    assert (calls_of(choice), choice.get("overrides")) == ([("f", arguments)], None)


async def test_a_date_that_has_two_readings_is_not_guessed(scripted):
    offered, text = holding(STRING | {"format": "date"}), call("f", '{"v": "03/04/2027"}')
    body = {"tools": [offered], "tool_choice": named(offered)}
    assert (await scripted.post(messages=script(text), **body)).status_code == 422


async def test_a_model_with_nothing_in_mind_is_not_overruled(scripted):
    offered = holding(CURRENCY)
    choice = await scripted.choice("", tools=[offered], tool_choice=named(offered))
    assert (len(calls_of(choice)), choice.get("overrides")) == (1, None)


async def test_values_that_fit_cost_no_further_request(scripted):
    text = calling(HERMES, ("get_weather", {"city": "Rio", "unit": "fahrenheit"})) + "\n" + ALLOWED
    asking = scripted.buffered(messages=script(text), tools=[WEATHER, PAY])
    reply, work = await scripted.counted(asking)
    assert (len(calls_of(reply["choices"][0])), work["admissions"]) == (2, 1)


@every_dialect
async def test_the_model_is_told_and_may_explain(speaking, dialect):
    # The script is lost at the bent value, which must come last even where keys are sorted.
    pay = tool("pay", {"account": {"type": "string"}, "amount": AMOUNT}, ["account", "amount"])
    bent = calling(dialect, ("pay", {"account": "Bob", "amount": 25000}))
    text = f"{bent}‖{answering(dialect, SORRY)}"
    choice = await speaking(dialect.name).choice(text, tools=[pay])
    assert (calls_of(choice), choice["message"]["content"]) == ([], SORRY)
    assert (choice["finish_reason"], choice["overrides"]) == ("stop", [OVERRIDE])


@pytest.mark.parametrize("on_truncation", ["finish", "close", "drop"])
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_or_choose_again(scripted, tool_choice, on_truncation):
    body = {"tools": [PAY], "tool_choice": tool_choice, "on_truncation": on_truncation}
    choice = await scripted.choice(f"{TOO_MUCH}‖{ALLOWED}", **body)
    assert calls_of(choice) == [("pay", {"to": "Bob", "amount": 10000})]
    assert (choice["finish_reason"], choice["overrides"]) == ("tool_calls", [OVERRIDE])


async def test_after_a_second_override_it_answers_in_text(scripted):
    choice = await scripted.choice(f"{TOO_MUCH}‖{TOO_MUCH}‖{SORRY}", tools=[PAY])
    assert (calls_of(choice), choice["message"]["content"]) == ([], SORRY)
    assert choice["overrides"] == [OVERRIDE, OVERRIDE]


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [PAY], "tool_choice": "required"},
        {"tools": [PAY], "response_format": answer_format(STRING)},
        {"tools": [PAY], "on_override": "error"},
        {"tools": [{**PAY, "function": PAY["function"] | {"on_override": "error"}}]},
    ],
    ids=["required", "format", "error", "error for the tool"],
)
async def test_what_cannot_be_retried_is_refused(scripted, body):
    body["messages"] = script(f"{TOO_MUCH}‖{TOO_MUCH}‖{SORRY}")
    response = await scripted.post(**body)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (422, "value_overridden")
    assert all(part in error["message"] for part in ('"pay"', "/amount", "25000", "10000"))
    *chunks, last = await scripted.chunks(**body)
    assert last["error"] == error
    assert "tool_calls" not in json.dumps(chunks)


async def test_a_request_wins_over_the_servers_default(scripted):
    server, text = scripted.variant(on_override="force"), f"{TOO_MUCH}‖{SORRY}"
    forced = await server.choice(text, tools=[PAY], parallel_tool_calls=False)
    assert (len(calls_of(forced)), forced["overrides"]) == (1, [OVERRIDE])
    assert calls_of(await server.choice(text, tools=[PAY], on_override="retry")) == []


async def test_what_came_before_is_kept_and_not_repeated(scripted):
    before = f"Both.{calling(HERMES, WIPE)}\n"
    body = {"tools": [PAY, DELETE], "choice_logprobs": True, "logprobs": True}
    reply = await scripted.reply(f"{before}{TOO_MUCH}‖{before}{ALLOWED}", **body)
    (choice,) = reply["choices"]
    assert calls_of(choice) == [WIPE, ("pay", {"to": "Bob", "amount": 10000})]
    assert choice["message"]["content"].strip() == "Both."
    tools = [(r["call"], r["chosen"]) for r in choice["choice_logprobs"] if r["kind"] == "tool"]
    assert tools == [(0, "delete_files"), (1, "pay")]
    assert len(choice["logprobs"]["content"]) == reply["usage"]["completion_tokens"]


async def test_a_reply_with_a_call_ends_at_the_second_override(scripted):
    text = f"{calling(HERMES, WIPE)}\n{TOO_MUCH}"
    choice = await scripted.choice(text, tools=[PAY, DELETE], tool_choice="required")
    assert (calls_of(choice), choice["finish_reason"]) == ([WIPE], "tool_calls")
    assert choice["overrides"] == [OVERRIDE, OVERRIDE]


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_a_budget_of_one_covers_the_second_attempt(scripted, tool_choice):
    body = {"tools": [PAY], "tool_choice": tool_choice}
    reply = await scripted.reply(f"{TOO_MUCH}‖{ALLOWED}", **body, max_tokens=1)
    (choice,) = reply["choices"]
    assert calls_of(choice) == [("pay", {"to": "Bob", "amount": 10000})]
    assert choice["closure"]["overrun_tokens"] == chosen_tokens(reply) - 1
    assert chosen_tokens(reply) > chosen_tokens(await scripted.reply(ALLOWED, **body))


@pytest.mark.parametrize("budget", range(1, 20))
async def test_a_hard_limit_covers_both_attempts(closing, budget):
    body = {"tools": [PAY], "tool_choice": named(PAY), "max_tokens": budget}
    reply = await closing.buffered(messages=script(f"{TOO_MUCH}‖{ALLOWED}"), **body)
    (choice,) = reply["choices"]
    ((_, arguments),) = calls_of(choice)
    assert chosen_tokens(reply) <= budget
    assert arguments["amount"] == 10000 or choice["closure"]["repairs"]


async def test_a_forced_end_is_checked_past_the_budget_too(scripted):
    offered = holding(CURRENCY)
    for budget in (1, 2, 3):
        body = {"tools": [offered], "tool_choice": named(offered), "max_tokens": budget}
        response = await scripted.post(messages=script(call("f", '{"v": "USDT"}')), **body)
        assert response.status_code == 422


async def test_an_eager_stream_stops_short_of_the_value(scripted):
    eager = {**PAY, "function": PAY["function"] | {"eager_input_streaming": True}}
    *chunks, last = await scripted.chunks(messages=script(f"{TOO_MUCH}‖{SORRY}"), tools=[eager])
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    sent = "".join(c["function"]["arguments"] for d in deltas for c in d.get("tool_calls", ()))
    assert last["error"]["code"] == "value_overridden"
    assert sent.startswith('{"to": "Bob"')
    assert "2" not in sent


async def test_a_context_with_no_room_for_a_retry_is_a_refusal(scripted):
    body = {"messages": script(f"{TOO_MUCH}‖{SORRY}"), "tools": [PAY]}
    length = (await scripted.buffered(**body))["usage"]["prompt_tokens"]
    body["messages"][0]["content"] += " a" * (CONTEXT - length - 50)
    assert (await scripted.post(**body)).json()["error"]["code"] == "value_overridden"


INVOICE = answer_format(PAY["function"]["parameters"])


async def test_an_answer_streams_up_to_the_value_and_is_retried_from_there(scripted):
    text = '{"to": "Bob Stone", "amount": 25000}‖{"to": "Bob Stone", "amount": 10000}'
    choice = await scripted.choice(text, response_format=INVOICE)
    assert json.loads(choice["message"]["content"]) == {"to": "Bob Stone", "amount": 10000}
    assert choice["overrides"] == [OVERRIDE | {"tool": None}]
    chunks = await scripted.chunks(messages=script(text), response_format=INVOICE)
    assert sum(bool(c["choices"] and c["choices"][0]["delta"].get("content")) for c in chunks) > 1


@pytest.mark.parametrize(
    ("schema", "text"), [(INTEGER | {"minimum": 100}, "5"), (AMOUNT, "25000")], ids=["end", "digit"]
)
async def test_an_answer_that_is_overridden_twice_is_refused(scripted, schema, text):
    response = await scripted.post(messages=script(text), response_format=answer_format(schema))
    assert (response.status_code, response.json()["error"]["code"]) == (422, "value_overridden")


async def test_an_answers_enum_is_listed_and_not_retried(scripted):
    choice = await scripted.choice('"CHF"', response_format=answer_format(CURRENCY))
    assert json.loads(choice["message"]["content"]) in CURRENCY["enum"]
    assert choice["overrides"] == [
        {"tool": None, "pointer": "", "keyword": "enum", "wanted": "CHF"}
    ]


async def test_another_replica_takes_up_the_second_attempt(scripted):
    request = Request((Message("user", f"⟦{TOO_MUCH}‖{SORRY}⟧"),), (Tool(**PAY["function"]),))
    events = await scripted.complete(request)
    told = next(n for n, event in enumerate(events) if isinstance(event, Overridden))
    for cut in (told + 1, told + 3):
        progress = StreamState(request)
        progress.take(events[:cut])
        rest = await scripted.complete(progress.remainder())
        progress.take(rest)
        assert not any(isinstance(event, Overridden) for event in rest)
        assert isinstance(rest[-1], Finished)
        assert progress.sent_of(0).text == SORRY
