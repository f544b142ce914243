"""Replies whose automaton is late, or never comes."""

import asyncio
import json

import pytest

from grammar_service import metrics
from grammar_service.client import GrammarClient
from grammar_service.workers import CompileError
from tests.support.chat import WEATHER, answer_format, calls_of, essence, named, tool
from tests.support.counts import Counts
from tests.support.scripted_server import call, script

EVENT = tool(
    "add",
    {"day": {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}, "title": {"type": "string"}},
    ["day", "title"],
)
LEGAL = {"day": "2031-05-06", "title": "Tea with Ada"}


def with_service(server, before):
    """A replica with an empty cache, whose service awaits `before(ebnf)` first."""

    async def ask(ebnf, *vocabulary):
        await before(ebnf)
        return await server.grammar_service.automaton(ebnf, *vocabulary)

    return server.variant(grammars=GrammarClient(ask, server.engine.vocabulary, Counts()))


async def test_a_model_that_stays_legal_never_waits(scripted):
    arrives = asyncio.Event()
    server = with_service(scripted, lambda _: arrives.wait())
    choice = await server.choice(call("add", json.dumps(LEGAL)), tools=[WEATHER, EVENT])
    arrives.set()
    assert calls_of(choice) == [("add", LEGAL)]


@pytest.mark.parametrize(
    "arguments", [json.dumps(LEGAL), '{"day": "2031-May-6"}', '{"title": "two\nlines"}']
)
async def test_a_late_automaton_does_not_change_the_reply(scripted, arguments):
    body = {
        "messages": script(call("add", arguments)),
        "tools": [EVENT],
        "max_tokens": 16,
        "on_truncation": "close",
    }
    await scripted.http.post("/v1/warm", json={"tools": [EVENT]})
    late = with_service(scripted, lambda _: asyncio.sleep(0.3))
    assert essence(await late.buffered(**body)) == essence(await scripted.buffered(**body))


async def test_a_seeded_request_prefills_while_it_waits(scripted):
    server = with_service(scripted, lambda _: asyncio.sleep(0.3))
    body = {"response_format": answer_format({"type": "string"}), "seed": 1, "cache_salt": "cold"}
    reply = await server.buffered(messages=script('"fine"'), **body)
    assert reply["choices"][0]["message"]["content"] == '"fine"'
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert server.grammars.meter[metrics.WAIT_TIME] > 0


async def test_a_failed_compile_fails_only_the_request_that_needs_it(scripted):
    async def refuse(ebnf):
        if "title" in ebnf:
            raise CompileError("it ran past the cap")

    server = with_service(scripted, refuse)
    body = {"tools": [EVENT, WEATHER], "seed": 1}
    failed = await server.post(messages=script(""), tool_choice=named(EVENT), **body)
    assert failed.status_code == 400
    assert 'tool "add"' in failed.json()["error"]["message"]
    other = await server.choice(call("get_weather", '{"city": "Rio", "unit": "celsius"}'), **body)
    assert calls_of(other)[0][0] == "get_weather"


async def test_respelling_a_schema_compiles_nothing_new(scripted):
    def spelled(name, definition, order):
        properties = {
            "to": {"$ref": f"#/$defs/{definition}", "title": name},
            "at": {"enum": [1, 9]},
        }
        offered = tool(name, {key: properties[key] for key in order}, order, description=name)
        offered["function"]["parameters"]["$defs"] = {definition: {"type": ["string", "null"]}}
        return offered

    before = scripted.counts[metrics.COMPILES]
    tools = [spelled("send", "Name", ["to", "at"]), spelled("post", "Who", ["at", "to"])]
    response = await scripted.http.post("/v1/warm", json={"tools": tools})
    assert [warmed["tool"] for warmed in response.json()["warmed"]] == ["send", "post"]
    assert scripted.counts[metrics.COMPILES] == before + 1
