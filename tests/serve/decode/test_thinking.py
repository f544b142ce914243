import json
from dataclasses import astuple

import pytest

from serve.config import ReasoningPolicy
from serve.model.dialect import Thinking
from serve.model.families import (
    DEEPSEEK_V4,
    GEMMA_4,
    GLM_4_7,
    HARMONY,
    HERMES,
    KIMI_K2,
    QWEN3_CODER,
)
from tests.support.chat import (
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    chosen_tokens,
    user,
)
from tests.support.scripts import answering, calling

THINK = Thinking("<think>", "</think>", "\n\n")
PARIS = ("get_weather", {"city": "Paris", "unit": "celsius"})
ENDLESS = "one more thought, " * 20
RESERVE = 12


@pytest.fixture(params=["opens it", "prompt opens it", "tagged", "headers"])
def model(request, speaking):
    """A server, and a function from a thought to all that is written ahead of the answer."""
    dialect, thinking, prompt_ends = {
        "opens it": (HERMES, THINK, ""),
        "prompt opens it": (HERMES, THINK, "<think>\n"),
        "tagged": (GLM_4_7, GLM_4_7.thinking, "<think>"),
        "headers": (HARMONY, HARMONY.thinking, ""),
    }[request.param]
    server = speaking(dialect, thinking, prompt_ends, reasoning=ReasoningPolicy(reserve=RESERVE))
    opening = prompt_ends or thinking.opener
    return server, dialect, lambda thought: opening + thought + thinking.closer + thinking.after


def reasoning_tokens(reply):
    return reply["usage"]["completion_tokens_details"]["reasoning_tokens"]


async def test_thinking_is_returned_apart_from_the_answer(model):
    server, dialect, thought = model
    reply = await server.reply(thought("Is it STOP?\n") + answering(dialect, "Yes."), stop=["STOP"])
    message = reply["choices"][0]["message"]
    assert (message["reasoning"], message["content"]) == ("Is it STOP?", "Yes.")
    assert 0 < reasoning_tokens(reply) < chosen_tokens(reply)


@pytest.mark.parametrize(
    "more", [{}, {"tool_choice": "required"}, {"response_format": answer_format({"type": "array"})}]
)
async def test_thinking_is_unconstrained_and_may_mention_a_call(model, more):
    server, dialect, thought = model
    musing = 'Maybe <tool_call> {"name": 1'
    choice = await server.choice(thought(musing) + calling(dialect, PARIS), tools=[WEATHER], **more)
    assert (choice["message"]["reasoning"], calls_of(choice)) == (musing, [PARIS])


@pytest.mark.parametrize("budget", [1, RESERVE, RESERVE + 1, RESERVE + 10])
async def test_thinking_ends_in_time_for_what_is_required(model, budget):
    server, _, thought = model
    call = await server.reply(
        thought(ENDLESS),
        tools=[WEATHER],
        tool_choice="required",
        max_tokens=budget,
        on_truncation="close",
    )
    assert_executable(call["choices"][0], [WEATHER])
    answer = await server.reply(
        thought(ENDLESS),
        response_format=answer_format({"type": "boolean"}),
        max_tokens=budget,
        on_truncation="close",
    )
    assert json.loads(answer["choices"][0]["message"]["content"]) in (True, False)
    for reply in (call, answer):
        assert budget - RESERVE - 1 <= reasoning_tokens(reply) <= max(0, budget - RESERVE)
        assert chosen_tokens(reply) <= budget


@pytest.mark.parametrize("budget", [1, 3, RESERVE + 2])
async def test_the_allowance_goes_to_the_call_and_not_to_thinking(model, budget):
    server, dialect, thought = model
    body = {"tools": [WEATHER], "tool_choice": "required", "max_tokens": budget}
    reply = await server.reply(thought(ENDLESS) + calling(dialect, PARIS), **body)
    assert reasoning_tokens(reply) <= max(0, budget - RESERVE)
    closure = reply["choices"][0].get("closure", {})
    assert closure.get("overrun_tokens", 0) == max(0, chosen_tokens(reply) - budget)
    assert len(calls_of(reply["choices"][0])) + len(closure.get("withheld", ())) == 1


async def test_a_call_that_opens_after_thinking_is_finished(model):
    server, dialect, thought = model
    text = thought("Hm, Paris.") + calling(dialect, PARIS)
    budget = chosen_tokens(await server.reply(text, tools=[WEATHER])) - 3
    choice = await server.choice(text, tools=[WEATHER], max_tokens=budget)
    assert (calls_of(choice), choice["closure"]["overrun_tokens"]) == ([PARIS], 3)


async def test_with_nothing_required_thinking_may_take_the_whole_budget(model):
    server, _, thought = model
    reply = await server.reply(thought(ENDLESS), tools=[WEATHER], max_tokens=10)
    (choice,) = reply["choices"]
    assert (choice["finish_reason"], chosen_tokens(reply)) == ("length", 10)
    assert ENDLESS.startswith(choice["message"]["reasoning"])
    assert not choice["message"]["content"]


@pytest.mark.parametrize(
    ("limit", "tokens"), [({"thinking_token_budget": 3}, 3), ({"reasoning_effort": "none"}, 0)]
)
async def test_a_client_can_bound_the_thinking(model, limit, tokens):
    server, _, thought = model
    assert reasoning_tokens(await server.reply(thought(ENDLESS), max_tokens=20, **limit)) == tokens


async def test_a_model_that_stops_while_thinking_still_makes_a_required_call(speaking):
    server = speaking(HERMES, THINK)
    choice = await server.choice(
        "<think>Paris.",
        tools=[WEATHER],
        tool_choice="required",
        max_tokens=140,
        on_truncation="close",
    )
    assert choice["message"]["reasoning"] == "Paris."
    assert_executable(choice, [WEATHER])


@pytest.mark.parametrize("prompt_ends", ["", "<think>\n\n</think>\n\n"])
async def test_a_model_that_does_not_think_loses_no_text(speaking, prompt_ends):
    server = speaking(HERMES, THINK, prompt_ends)
    reply = await server.reply(prompt_ends + "Hello there.")
    message = reply["choices"][0]["message"]
    assert (message["content"], message.get("reasoning")) == ("Hello there.", None)
    assert chosen_tokens(reply) == 4
    for more in ({}, {"tool_choice": "required"}):
        choice = await server.choice(prompt_ends + calling(HERMES, PARIS), tools=[WEATHER], **more)
        assert calls_of(choice) == [PARIS]


async def test_thinking_may_open_after_a_line_break(speaking):
    choice = await speaking(HERMES, THINK).choice("\n<think>Hm.</think>\n\nHi.")
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("Hm.", "Hi.")


async def test_tags_that_are_plain_text_set_thinking_apart_too(speaking):
    server = speaking(HERMES, Thinking("<thought>", "</thought>"))
    message = (await server.choice('<thought>"Hm."</thought>"Hi" there.'))["message"]
    assert (message["reasoning"], message["content"]) == ('"Hm."', '"Hi" there.')


async def test_an_aside_is_not_forced_into_a_call(speaking):
    opener, closer, after = astuple(HARMONY.thinking)[:3]
    asides = f"{opener}Hm.{closer}{after}{HARMONY.before_aside}I need more.{closer}{after}"
    choice = await speaking(HARMONY).choice(asides + answering(HARMONY, "Where?"), tools=[WEATHER])
    message = choice["message"]
    assert (message["reasoning"], message["content"]) == ("Hm.\n\nI need more.", "Where?")
    choice = await speaking(HARMONY).choice(asides + calling(HARMONY, PARIS), tools=[WEATHER])
    assert calls_of(choice) == [PARIS]


@pytest.mark.parametrize(("preamble", "calls"), [(None, [PARIS]), (0, [])])
async def test_a_model_that_can_think_may_announce_its_call(speaking, preamble, calls):
    server = speaking(HERMES, THINK, reasoning=ReasoningPolicy(preamble=preamble))
    choice = await server.choice(
        "Let me check.\n" + calling(HERMES, PARIS),
        tools=[WEATHER],
        response_format=answer_format({"type": "boolean"}),
    )
    assert calls_of(choice) == calls


async def test_a_reply_cut_while_thinking_has_decided_nothing(model):
    server, _, thought = model
    choice = await server.choice(
        thought(ENDLESS), tools=[WEATHER], max_tokens=5, choice_logprobs=True
    )
    assert not choice.get("choice_logprobs")


async def test_the_choice_to_call_is_scored_after_the_thinking(model):
    server, dialect, thought = model
    choice = await server.choice(
        thought("Hm.") + calling(dialect, PARIS), tools=[WEATHER], choice_logprobs=True
    )
    assert len(choice["choice_logprobs"]) == 3
    for record in choice["choice_logprobs"]:
        assert max(record["options"], key=lambda o: o["posterior"])["value"] == record["chosen"]


async def test_a_template_option_outside_the_list_is_refused(speaking):
    response = await speaking(HERMES, THINK).post(
        messages=user("Hi"), chat_template_kwargs={"custom_instructions": "x"}
    )
    assert response.status_code == 400
    assert "enable_thinking" in response.json()["error"]["message"]


OSLO = ("get_weather", {"city": "Oslo", "unit": "celsius"})
in_thought = pytest.mark.parametrize(
    "dialect",
    [HERMES, GLM_4_7, KIMI_K2, QWEN3_CODER, DEEPSEEK_V4],
    ids=lambda dialect: dialect.name,
)


@in_thought
@pytest.mark.parametrize("tool_choice", ["auto", "required"])
@pytest.mark.parametrize(("calls", "space"), [([PARIS], ""), ([PARIS, OSLO], "\n")])
async def test_a_turn_that_ends_inside_thinking_on_whole_calls_delivers_them(
    speaking, dialect, tool_choice, calls, space
):
    text = f"<think>Look it up.\n{calling(dialect, *calls).lstrip()}{space}"
    body = {"tools": [WEATHER], "tool_choice": tool_choice, "choice_logprobs": True}
    choice = await speaking(dialect, THINK, "<think>").choice(text, **body)
    assert (calls_of(choice), choice["finish_reason"]) == (calls, "tool_calls")
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("Look it up.", None)


@in_thought
async def test_a_call_that_is_only_drafted_in_a_thought_stays_text(speaking, dialect):
    server, draft = speaking(dialect, THINK, "<think>"), calling(dialect, OSLO).lstrip()
    for thought in (draft, f"{draft} No, not that."):
        choice = await server.choice(f"<think>{thought}</think>\n\nNo.", tools=[WEATHER])
        message = choice["message"]
        assert (calls_of(choice), message["reasoning"], message["content"]) == ([], thought, "No.")
    thought = f"{draft} No, Paris."
    choice = await server.choice(f"<think>{thought}{calling(dialect, PARIS)}", tools=[WEATHER])
    assert (calls_of(choice), choice["message"]["reasoning"]) == ([PARIS], thought)


@pytest.mark.parametrize(
    "thought",
    [
        calling(HERMES, PARIS) + " Or not.",
        calling(HERMES, PARIS).removesuffix("}\n</tool_call>"),
        calling(HERMES, ("get_weather", {"city": "Paris", "unit": "kelvin"})),
        calling(HERMES, ("make_folder", {}), PARIS),
    ],
    ids=["more thought", "unfinished", "invalid", "after an invalid one"],
)
async def test_a_turn_that_ends_inside_thinking_on_anything_else_has_no_call(speaking, thought):
    body = {"tools": [WEATHER], "max_tokens": 60}
    choice = await speaking(HERMES, THINK, "<think>").choice(f"<think>{thought}", **body)
    assert (calls_of(choice), choice["message"]["reasoning"]) == ([], thought)


async def test_calls_inside_thinking_keep_to_one_where_only_one_is_allowed(speaking):
    text, body = "<think>" + calling(HERMES, PARIS, OSLO), {"parallel_tool_calls": False}
    choice = await speaking(HERMES, THINK).choice(text, tools=[WEATHER], **body)
    assert calls_of(choice) == [PARIS]


async def test_a_thinking_tag_never_reaches_the_answer(speaking):
    server = speaking(HERMES, THINK)
    message = (await server.choice("</think>\n\nHi."))["message"]
    assert (message.get("reasoning"), message["content"]) == (None, "Hi.")
    reply = await server.reply("<think></think>\n\nHi.</think>", max_tokens=12, logprobs=True)
    assert "</think>" not in [
        each["token"] for each in reply["choices"][0]["logprobs"]["content"][3:]
    ]


async def test_an_openers_first_token_is_enough_to_begin_a_thought(speaking):
    server = speaking(GEMMA_4)
    reply = await server.reply("<|channel>notes", max_tokens=6)
    assert (reasoning_tokens(reply), reply["choices"][0]["message"]["content"] or "") == (5, "")
