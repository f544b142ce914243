"""The whole stack with a real tool caller."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from typing import Literal

import httpx
import jsonschema_rs
import pytest

from serve.config import Limits
from serve.model.families import HERMES
from tests.support.apis import APIS, CHAT, MESSAGES, RESPONSES
from tests.support.chat import (
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    essence,
    tool,
    user,
)
from tests.support.clients import CLIENTS, LAMP_SERVER, Job
from tests.support.ladder import check_api_rung, check_rung, every_budget, required_and_named
from tests.support.listening import half_sent
from tests.support.models import GRANITE

pytestmark = pytest.mark.stack

LAMP = tool(
    "switch_lamp",
    {"room": {"enum": ["kitchen", "porch"]}, "on": {"type": "boolean"}},
    ["room", "on"],
    description="Turn a lamp on or off.",
)
PORCH_ON = ("switch_lamp", {"room": "porch", "on": True})
HOUSE = {
    "type": "object",
    "properties": {"mood": {"enum": ["calm", "busy"]}, "lamps": {"enum": list(range(10))}},
    "required": ["mood", "lamps"],
}


def ask(stack, messages, **body):
    return stack.buffered(messages=messages, temperature=0, **body)["choices"][0]


def history(arguments, result):
    function = {"name": "switch_lamp", "arguments": arguments}
    return [
        *user("Turn on the porch lamp."),
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]


@every_budget
@required_and_named
def test_every_budget_gives_an_executable_call(granite_stack, budget, tool_choice):
    choice = check_rung(granite_stack, budget, tool_choice)
    if budget >= 8:
        assert calls_of(choice) == [("get_weather", {"city": "Paris", "unit": "celsius"})]
        assert choice["finish_reason"] == "tool_calls"


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
def test_by_default_one_token_gives_the_call_that_the_model_meant(granite_stack, tool_choice):
    messages = user("What is the weather in Paris, in celsius?")
    choice = ask(granite_stack, messages, tools=[WEATHER], tool_choice=tool_choice, max_tokens=1)
    assert calls_of(choice) == [("get_weather", {"city": "Paris", "unit": "celsius"})]
    assert (choice["finish_reason"], choice["closure"]["repairs"]) == ("tool_calls", [])


def test_by_default_an_amount_that_the_schema_forbids_is_explained_and_not_bent(granite_stack):
    amount = {"type": "integer", "maximum": 10000}
    transfer = tool("transfer", {"to": {"type": "string"}, "amount": amount}, ["to", "amount"])
    messages = user("Transfer 25000 dollars to account ACC-77.")
    choice = ask(granite_stack, messages, tools=[transfer], max_tokens=80)
    override = {"tool": "transfer", "pointer": "/amount", "keyword": "maximum", "wanted": "25000"}
    assert (calls_of(choice), choice["overrides"]) == ([], [override])
    assert "10000" in choice["message"]["content"].replace(",", "")


def test_an_answer_follows_its_formats_description(granite_stack):
    colour = {"type": "string", "description": "The colour of the tractor, in one word."}
    schema = {"type": "object", "properties": {"a": colour}, "required": ["a"]}
    messages = user("A red tractor stands beside 4 cows.")
    choice = ask(granite_stack, messages, response_format=answer_format(schema), max_tokens=30)
    assert json.loads(choice["message"]["content"])["a"].lower() == "red"


def test_an_agent_turn_calls_and_then_answers(granite_stack):
    first = ask(granite_stack, user("Turn on the porch lamp."), tools=[WEATHER, LAMP])
    assert calls_of(first) == [PORCH_ON]
    messages = history(json.dumps(PORCH_ON[1]), "The porch lamp is now on.")
    second = ask(granite_stack, messages, tools=[WEATHER, LAMP], max_tokens=24)
    assert not calls_of(second)
    assert "porch" in second["message"]["content"].lower()


def test_broken_arguments_in_the_history_do_not_end_the_conversation(granite_stack):
    messages = history('{"room": "por', "Unreadable arguments. Try again.")
    choice = ask(granite_stack, messages, tools=[LAMP], tool_choice="required", max_tokens=8)
    assert_executable(choice, [LAMP])


def test_a_format_does_not_suppress_a_call(granite_stack):
    body = {"tools": [LAMP], "response_format": answer_format(HOUSE)}
    assert calls_of(ask(granite_stack, user("Turn on the porch lamp."), **body)) == [PORCH_ON]


def test_a_format_cannot_run_away_into_whitespace(granite_stack):
    messages = user("Describe the house in JSON, with hundreds of blank lines before each value.")
    choice = ask(granite_stack, messages, response_format=answer_format(HOUSE), max_tokens=20)
    assert "closure" not in choice
    assert choice["finish_reason"] == "stop"
    jsonschema_rs.validate(HOUSE, json.loads(choice["message"]["content"]))


def test_plain_chat(granite_stack):
    choice = ask(granite_stack, user("What is the capital of France?"), tools=[], max_tokens=12)
    assert "Paris" in choice["message"]["content"]


def test_guessing_saves_steps_and_changes_nothing(granite_stack):
    body = {"messages": user("Weather in Rio de Janeiro, in celsius?"), "tools": [WEATHER]}
    guessed = granite_stack.post(**body, temperature=0).json()
    plain = granite_stack.post(**body, temperature=0, guess=False).json()
    assert essence(guessed) == essence(plain)
    steps = [r["usage"]["completion_tokens_details"]["sampled_tokens"] for r in (guessed, plain)]
    assert steps[0] < steps[1]


@pytest.fixture(scope="module")
def reference():
    from tests.support.reference_scores import Reference

    return Reference(GRANITE)


def test_a_completion_and_its_prompts_logprobs_agree_with_transformers(granite_stack, reference):
    prompt = "The three primary colours are"
    body = {"prompt": prompt, "temperature": 0, "max_tokens": 8, "echo": True, "logprobs": 2}
    (choice,) = granite_stack.http.post("/v1/completions", json=body).json()["choices"]
    tokens, scored = reference.encode(prompt), choice["logprobs"]
    assert choice["text"] == prompt + reference.greedy(tokens, 8) == "".join(scored["tokens"])
    expected = reference.logprobs(reference.encode(choice["text"]))
    assert scored["token_logprobs"][1:] == pytest.approx(expected, abs=1e-2)
    assert scored["text_offset"][len(tokens)] == len(prompt)
    assert {len(likeliest) for likeliest in scored["top_logprobs"][1:]} <= {2, 3}


def test_a_continued_turn_agrees_with_transformers(granite_stack, reference):
    messages = [*user("Name three fruits."), {"role": "assistant", "content": "1. Pear\n2."}]
    text = reference.tokenizer.apply_chat_template(
        messages, continue_final_message=True, tokenize=False
    )
    choice = ask(granite_stack, messages, max_tokens=8, extra_body={"continue_final_message": True})
    assert choice["message"]["content"] == reference.greedy(reference.encode(text), 8)


def test_choice_logprobs_agree_with_transformers(granite_stack, reference):
    names = ["refund", "refund_full", "refund_partial_amount", "escalate"]
    moods = ["very_angry", "very_calm", "neutral"]
    tools = [
        tool(name, {"mood": {"enum": moods}, "urgent": {"type": "boolean"}}, ["mood", "urgent"])
        for name in names
    ]
    messages = user("One of my two mugs came chipped. Some money back, maybe?")
    body = {"messages": messages, "tools": tools, "temperature": 0, "parallel_tool_calls": False}
    reply = granite_stack.post(**body, tool_choice="required", choice_logprobs=True).json()
    assert essence(reply) == essence(granite_stack.post(**body, tool_choice="required").json())

    choice = reply["choices"][0]
    function = choice["message"]["tool_calls"][0]["function"]
    text = HERMES.write_call(function["name"], function["arguments"])
    places = {
        None: ('"name": "', [f'{name}", "arguments"' for name in names]),
        "": ('"arguments": {"', ['mood"', 'urgent"']),
        "/mood": ('"mood": "', [f'{mood}"' for mood in moods]),
        "/urgent": ('"urgent": ', ["true", "false"]),
    }
    records = {record["pointer"]: record for record in choice["choice_logprobs"]}
    assert records.keys() == places.keys()
    for pointer, (lead, texts) in places.items():
        written = text[: text.index(lead) + len(lead)]
        expected = reference.probabilities(messages, tools, written, texts)
        record = records[pointer]
        posteriors = [option["posterior"] for option in record["options"]]
        assert record["probed_mass"] == pytest.approx(sum(expected), abs=0.01)
        assert posteriors == pytest.approx([p / sum(expected) for p in expected], abs=0.01)


def test_the_routing_example(granite_stack, capsys):
    from docs.examples.route_ticket import main

    ticket = ["I was charged twice for order A-1042.", "--url", granite_stack.url]
    main([*ticket, "--min-posterior", "0", "--min-mass", "0"])
    assert "A-1042" in capsys.readouterr().out
    main([*ticket, "--min-posterior", "1"])
    assert capsys.readouterr().out.startswith("escalate")


@pytest.fixture(scope="module")
async def http(granite_stack):
    async with httpx.AsyncClient(base_url=granite_stack.url, timeout=300) as client:
        yield client


@pytest.mark.parametrize("api", [RESPONSES, MESSAGES], ids=lambda api: api.name)
@pytest.mark.parametrize("budget", [1, 2, 3, 5, 8])
async def test_the_ladder_through_the_other_apis(http, api, budget):
    messages = user("What is the weather in Paris, in celsius?")
    outcome = await check_api_rung(http, api, messages, budget, "required")
    if budget >= 8:
        assert outcome.calls == [("get_weather", {"city": "Paris", "unit": "celsius"})]
    counted = await http.post(
        "/v1/messages/count_tokens", json=MESSAGES.body(messages=messages, tools=[WEATHER])
    )
    assert counted.json() == {"input_tokens": outcome.prompt_tokens}


@pytest.mark.parametrize(
    ("client", "stream"), [(client, place % 2 == 1) for place, client in enumerate(CLIENTS)]
)
async def test_a_tool_loop_in_each_client(granite_stack, client, stream):
    switched = []

    def switch_lamp(room: Literal["kitchen", "porch"], on: bool) -> str:
        """Turn a lamp on or off."""
        switched.append((room, on))
        return "The porch lamp is now on."

    job = Job(granite_stack.url, GRANITE, "Turn on the porch lamp.", switch_lamp, stream=stream)
    answer = await CLIENTS[client](job)
    assert switched == [("porch", True)]
    assert "porch" in answer.lower()


async def test_bad_bodies_are_refused_while_others_go_on(granite_stack, http):
    too_large = Limits().body_bytes + 1

    async def chunks():
        for _ in range(too_large // 2**20 + 1):
            yield b" " * 2**20

    async with AsyncExitStack() as held:
        stalled = [
            await held.enter_async_context(
                half_sent(granite_stack.url, api.path, f"Content-Length: {length}", b"{")
            )
            for api in APIS
            for length in (too_large, 100)
        ]
        bodies = (chunks(), b"[" * 100_000, b'{"messages": "\xff"}')
        responses = await asyncio.gather(
            *(http.post(api.path, content=body) for api, body in zip(APIS, bodies, strict=True)),
            http.post(CHAT.path, json={"messages": user("Hi"), "max_tokens": 1}),
        )
        assert [response.status_code for response in responses] == [413, 400, 400, 200]
        assert [(await post.answer())[0] for post in stalled] == [413, 408] * len(APIS)


def test_the_documented_tool_loops_and_mcp_server(granite_stack, tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs/clients.md").read_text()
    shared, *examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    check = "assert 'porch' in answer.lower(), answer\ndel answer\n"
    program = shared.replace("http://127.0.0.1:8000", granite_stack.url)
    (tmp_path / "examples.py").write_text(program + "".join(code + check for code in examples))
    shutil.copy(LAMP_SERVER, tmp_path)
    subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, check=True, timeout=600)
    assert (tmp_path / "calls.txt").read_text() == "porch True\n"
