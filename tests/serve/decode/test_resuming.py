"""Replies that lose their replica, or run out of time."""

import json
import time
from dataclasses import astuple, replace

import jsonschema_rs
import pytest

from serve.events import Arguments, CallOpened, Failed, Finished, Reasoning, Text
from serve.model.families import DIALECTS, HERMES
from serve.request import Message, Request, Sent, Tool
from tests.support.chat import DELETE, WEATHER
from tests.support.scripts import answering, calling

TOOLS = tuple(Tool(**offered["function"]) for offered in (WEATHER, DELETE))
PARIS = ("get_weather", {"city": 'Saint "Denis" 🦦', "unit": "celsius"})
WIPE = ("delete_files", {"path": "/a/b", "dry_run": True})


def asking(text, on_truncation="close", **fields):
    return Request((Message("user", f"⟦{text}⟧"),), on_truncation=on_truncation, **fields)


def received(events, sent=Sent()):  # noqa: B008
    for event in events:
        assert not isinstance(event, Failed), event
        match event:
            case Reasoning():
                sent = replace(sent, reasoning=sent.reasoning + event.text)
            case Text():
                sent = replace(sent, text=sent.text + event.text)
            case CallOpened():
                assert event.call == len(sent.calls)
                sent = replace(sent, calls=(*sent.calls, (event.name, "")))
            case Arguments():
                *earlier, (name, text) = sent.calls
                sent = replace(sent, calls=(*earlier, (name, text + event.text)))
    return sent


async def check_every_cut(server, request):
    events = await server.complete(request)
    whole = received(events)
    cuts = [
        n for n, event in enumerate(events, 1) if isinstance(event, Reasoning | Text | Arguments)
    ]
    assert len(cuts) > 2
    for cut in cuts:
        sent = received(events[:cut])
        rest = await server.complete(replace(request, sent=(sent,)))
        assert received(rest, sent) == whole, sent
        assert rest[-1].reason == events[-1].reason
    return whole


@pytest.mark.parametrize(
    "name",
    ["hermes", "mistral", "kimi-k2", "glm-4.7", "qwen3-coder", "deepseek-v4", "gemma4", "lfm2"],
)
async def test_calls_go_on_from_wherever_the_stream_stopped(speaking, name):
    request = asking("One moment." + calling(DIALECTS[name], PARIS, WIPE), tools=TOOLS)
    whole = await check_every_cut(speaking(name), request)
    assert [(tool, json.loads(text)) for tool, text in whole.calls] == [PARIS, WIPE]


@pytest.mark.parametrize("name", ["deepseek-v3.1", "harmony"])
@pytest.mark.parametrize("schema", [None, {"type": "array"}])
async def test_thinking_and_answers_go_on_too(speaking, name, schema):
    dialect = DIALECTS[name]
    opener, closer, after = astuple(dialect.thinking)[:3]
    text = f"{opener}Let me see.{closer}{after}{answering(dialect, ['a b', 1])}"
    whole = await check_every_cut(speaking(name), asking(text, answer_schema=schema))
    assert (whole.reasoning, json.loads(whole.text)) == ("Let me see.", ["a b", 1])


async def test_sent_text_is_charged_and_kept_even_past_the_budget(speaking):
    sent = Sent(calls=(("delete_files", '{"path": "/a/b/c/d/e/f'),))
    request = asking("", tools=TOOLS, tool_choice="required", max_tokens=2, sent=(sent,))
    events = await speaking(HERMES).complete(request)
    assert received(events, sent).calls == (("delete_files", '{"path": "/a/b/c/d/e/f"}'),)
    assert (events[-1].reason, events[-1].usage.chosen_tokens) == ("length", 2)


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("name", ["hermes", "qwen3-coder"])
async def test_a_reply_is_taken_up_inside_its_allowance(speaking, name, eager):
    server, tools = speaking(name), tuple(replace(tool, eager=eager) for tool in TOOLS)
    text = "One moment." + calling(DIALECTS[name], PARIS, WIPE)
    request = asking(text, "finish", tools=tools, max_tokens=6)
    whole = await check_every_cut(server, request)
    assert [(tool, json.loads(text)) for tool, text in whole.calls] == [PARIS]
    end = (await server.complete(replace(request, sent=(whole,))))[-1]
    assert (end.reason, end.closure.repairs) == ("length", ())
    assert end.closure.overrun_tokens == end.usage.chosen_tokens - 6 > 2


async def test_a_formatted_answer_is_taken_up_inside_its_allowance(speaking):
    request = asking('["a b c", 1]', "finish", answer_schema={"type": "array"}, max_tokens=1)
    assert (await check_every_cut(speaking(HERMES), request)).text == '["a b c", 1]'


async def test_a_deadline_withholds_a_call_that_was_to_be_finished(speaking):
    request = asking("", "finish", tools=TOOLS, tool_choice="required", deadline=time.time() - 1)
    events = await speaking(HERMES).complete(request)
    assert not received(events).calls
    assert (events[-1].reason, events[-1].closure.reason) == ("length", "deadline")
    assert len(events[-1].closure.withheld) == 1


async def test_a_second_call_that_the_client_has_seen_is_not_taken_back(speaking):
    sent = Sent(calls=(("delete_files", '{"path": "a"}'), ("delete_files", "{")))
    request = asking("", tools=TOOLS[1:], tool_choice="required", max_tokens=1, sent=(sent,))
    events = await speaking(HERMES).complete(request)
    assert received(events, sent).calls[1] == ("delete_files", '{"path": ""}')


@pytest.mark.parametrize("budget", [1, 50])
async def test_a_sent_line_break_does_not_become_part_of_a_tag(speaking, budget):
    sent = Sent(calls=(("delete_files", '{"path": "a\\n'),))
    text = calling(DIALECTS["qwen3-coder"], ("delete_files", {"path": "a"}))
    events = await speaking("qwen3-coder").complete(
        asking(text, tools=TOOLS, max_tokens=budget, sent=(sent,))
    )
    assert json.loads(received(events, sent).calls[0][1])["path"] == "a\n"


async def test_a_finished_choice_is_left_alone(speaking):
    request = asking("Hi there.", choices=2, sent=(Sent(finished=True), Sent(text="Hi")))
    events = await speaking(HERMES).complete(request)
    assert {event.choice for event in events[1:]} == {1}
    assert received(events).text == " there."


async def test_text_that_cannot_be_taken_up_ends_in_an_error(speaking):
    request = asking("", tools=TOOLS, sent=(Sent(calls=(("get_weather", '{"town'),)),))
    assert isinstance((await speaking(HERMES).complete(request))[-1], Failed)


@pytest.mark.parametrize("name", ["hermes", "harmony", "qwen3-coder"])
async def test_a_deadline_closes_a_call_as_a_budget_does(speaking, name):
    request = asking("", tools=TOOLS, tool_choice="required", deadline=time.time() - 1)
    events = await speaking(name).complete(request)
    ((tool, text),) = received(events).calls
    jsonschema_rs.validate(next(t.parameters for t in TOOLS if t.name == tool), json.loads(text))
    assert (events[-1].reason, events[-1].closure.reason) == ("length", "deadline")
    assert events[-1].closure.repairs


@pytest.mark.parametrize("tools", [(), TOOLS], ids=["prose", "call"])
async def test_a_deadline_interrupts_the_engine(speaking, tools):
    server, words = speaking(HERMES), "word " * 400
    text = calling(HERMES, ("delete_files", {"path": words})) if tools else words
    await server.worker("set_step_time", 0.05)
    try:
        request = asking(text, tools=tools, deadline=time.time() + 3, guesses=False)
        events = await server.complete(request)
    finally:
        await server.worker("set_step_time", 0)
    assert isinstance(events[-1], Finished)
    assert events[-1].closure.reason == "deadline"
    assert all(words.startswith(json.loads(text)["path"]) for _, text in received(events).calls)
    await server.wait_until_idle()
