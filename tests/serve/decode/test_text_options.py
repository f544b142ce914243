"""vLLM's options for text: where it ends, what it may hold, and where it begins."""

import re

import pytest

from serve.events import Text
from serve.model.dialect import Thinking
from serve.request import Message, Request, Sent, TextGrammar
from tests.support.apis import CHAT, MESSAGES, ask
from tests.support.chat import WEATHER, answer_format, calls_of, chosen_tokens, named, tool
from tests.support.replay import refusal, understood
from tests.support.scripted_server import call, script

THINK = Thinking(opener="<think>", closer="</think>", after="")
PARIS = call("get_weather", '{"city": "Paris", "unit": "celsius"}')


def token(server, text):
    (only,) = server.engine.hf_tokenizer.encode(text)
    return only


async def content(server, text, **body):
    return (await server.choice(text, **body))["message"]["content"]


async def test_ignore_eos_runs_to_the_budget(scripted):
    reply = await scripted.reply("one", ignore_eos=True, max_tokens=9)
    assert (chosen_tokens(reply), reply["choices"][0]["finish_reason"]) == (9, "length")
    assert "<|end_of_text|>" not in reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize("tools", [None, [WEATHER]], ids=["plain", "with tools"])
async def test_min_tokens_puts_off_the_end(scripted, tools):
    reply = await scripted.reply("one", min_tokens=4, max_tokens=4, tools=tools)
    assert chosen_tokens(reply) == 4
    assert await content(scripted, "one two three", min_tokens=3, tools=tools) == "one two three"


async def test_a_stop_string_counts_only_after_min_tokens(scripted):
    assert await content(scripted, "a b c b d", stop=" b", min_tokens=2) == "a b c"


@pytest.mark.parametrize("tools", [None, [WEATHER]], ids=["plain", "with tools"])
@pytest.mark.parametrize(("keeps", "text"), [(False, "one"), (True, "one two")])
async def test_a_reply_says_what_stopped_it(scripted, keeps, text, tools):
    two = token(scripted, " two")
    for stop, reason in (({"stop": " two"}, " two"), ({"stop_token_ids": [two]}, two)):
        body = stop | {"include_stop_str_in_output": keeps, "tools": tools}
        choice = await scripted.choice("one two three", **body)
        assert (choice["message"]["content"], choice["stop_reason"]) == (text, reason)
        assert choice["finish_reason"] == "stop"


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_options_for_text_leave_a_call_whole(scripted, tool_choice):
    stops = [token(scripted, "Paris")]
    body = {"stop_token_ids": stops, "min_tokens": 90, "ignore_eos": True, "max_tokens": 99}
    choice = await scripted.choice(PARIS, tools=[WEATHER], tool_choice=tool_choice, **body)
    assert calls_of(choice) == [("get_weather", {"city": "Paris", "unit": "celsius"})]
    assert choice["finish_reason"] == "tool_calls"


async def test_special_tokens_are_shown_on_request(scripted):
    wish = "0x" + b"a<|start_of_role|>b".hex()
    assert await content(scripted, wish) == "ab"
    assert await content(scripted, wish, skip_special_tokens=False) == "a<|start_of_role|>b"


async def test_the_last_token_of_a_bad_word_is_not_sampled(scripted):
    body = {"bad_words": ["red fox"], "max_tokens": 6, "return_token_ids": True}
    tokens = (await scripted.choice("a fox, red fox", **body))["token_ids"]
    wanted = scripted.engine.hf_tokenizer.encode("a fox, red fox")
    assert tokens[:4] == wanted[:4] and tokens[4] != wanted[4]


async def test_a_bad_word_gives_way_only_to_the_schema(scripted):
    body = {"tool_choice": "required", "bad_words": ["Paris"], "on_truncation": "close"}
    body |= {"max_tokens": 12, "return_token_ids": True}
    free = await scripted.choice(PARIS, tools=[WEATHER], **body)
    assert token(scripted, "Paris") not in free["token_ids"]
    fixed = tool("go", {"to": {"const": "Paris"}}, ["to"])
    forced = await scripted.choice(call("go", '{"to": "Paris"}'), tools=[fixed], **body)
    assert calls_of(forced) == [("go", {"to": "Paris"})]


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"choice": ['a "b"', "\\é\n"]}, 'a "b"|\\\\é\n'),
        ({"regex": "[0-9]{3}-[a-c]"}, "[0-9]{3}-[a-c]"),
        ({"grammar": 'root ::= "(" inner ")"\ninner ::= "x" | "y"'}, r"\([xy]\)"),
        ({"grammar": 'start: "<" WORD ">"\nWORD: /[k-m]{2}/'}, "<[k-m]{2}>"),
    ],
    ids=["choice", "regex", "ebnf", "lark"],
)
async def test_an_answer_follows_its_grammar(scripted, constraint, pattern):
    choice = await scripted.choice("anything else", structured_outputs=constraint, ignore_eos=True)
    assert re.fullmatch(pattern, choice["message"]["content"])
    assert choice["finish_reason"] == "stop"


async def test_a_grammar_is_compiled_once(scripted):
    def compiles():
        return sum(n for key, n in scripted.counts.items() if "compiles" in str(key))

    before = compiles()
    for _ in range(2):
        assert await content(scripted, "once", guided_choice=["once", "twice"]) == "once"
    assert compiles() == before + 1


@pytest.mark.parametrize("stream", [False, True])
async def test_a_faulty_grammar_is_refused(scripted, stream):
    response = await scripted.post(messages=script("a"), guided_regex="(a", stream=stream)
    assert (response.status_code, response.json()["error"]["param"]) == (400, "structured_outputs")


async def test_a_cut_answer_under_a_grammar_follows_the_policy(scripted):
    body = {"guided_regex": "(one|two|three| )+!", "max_tokens": 2}

    async def cut(policy):
        choice = await scripted.choice("one two three!", **body, on_truncation=policy)
        return choice["message"]["content"], choice["finish_reason"]

    assert await cut("finish") == ("one two three!", "stop")
    assert await cut("close") == ("one two", "length")
    assert await cut("drop") == ("", "length")
    refused = await scripted.post(messages=script("one two three!"), **body, on_truncation="error")
    assert refused.status_code == 422


async def test_a_grammar_does_not_suppress_a_call(scripted):
    body = {"guided_choice": ["yes", "no"], "tools": [WEATHER]}
    assert calls_of(await scripted.choice(PARIS, **body))
    assert await content(scripted, "no", **body) == "no"


async def test_an_answer_under_a_grammar_is_resumed(scripted):
    request = Request(
        (Message("user", "⟦ab-cd⟧"),),
        answer_grammar=TextGrammar("regex", "[a-z]{2}-[a-z]{2}"),
        sent=(Sent(text="ab-"),),
    )
    events = await scripted.complete(request)
    assert "".join(event.text for event in events if isinstance(event, Text)) == "cd"


BEGUN = [*script("one two three"), {"role": "assistant", "content": "one"}]


@pytest.mark.parametrize(("echo", "text"), [(False, " two three"), (True, "one two three")])
async def test_an_assistant_turn_is_continued(scripted, echo, text):
    body = {"continue_final_message": True, "add_generation_prompt": False, "echo": echo}
    reply = await scripted.buffered(messages=BEGUN, **body)
    assert reply["choices"][0]["message"]["content"] == text


async def test_anthropics_prefill(scripted):
    assert (await ask(scripted.http, MESSAGES, messages=BEGUN)).text == " two three"
    empty = [BEGUN[0], {"role": "assistant", "content": ""}]
    assert (await ask(scripted.http, MESSAGES, messages=empty)).text == "one two three"


async def test_a_continued_turn_may_end_in_a_call(scripted):
    messages = [*script(f"Looking.{PARIS}"), {"role": "assistant", "content": "Look"}]
    outcome = await ask(scripted.http, MESSAGES, messages=messages, tools=[WEATHER])
    assert (outcome.text, len(outcome.calls)) == ("ing.", 1)


async def test_a_budget_of_0_only_reads_the_prompt(scripted):
    body = {"messages": script("a " * 300), "tools": [WEATHER], "tool_choice": named(WEATHER)}
    outcome = await ask(scripted.http, MESSAGES, **body, max_tokens=0)
    assert (outcome.text, outcome.calls, outcome.chosen_tokens, outcome.cut) == ("", [], 0, True)
    again = await scripted.http.post(MESSAGES.path, json=MESSAGES.body(**body, max_tokens=0))
    assert again.json()["usage"]["cache_read_input_tokens"] > 300


async def test_an_empty_turn_is_a_new_one():
    messages = [*script("Hi"), {"role": "assistant", "content": ""}]
    request = await understood(CHAT, messages=messages, continue_final_message=True)
    assert (len(request.messages), request.begins_turn) == (1, True)


@pytest.mark.parametrize("api", [CHAT, MESSAGES], ids=lambda api: api.name)
@pytest.mark.parametrize("asked", [{"guided_json": {}}, {"response_format": answer_format({})}])
async def test_a_formatted_answer_cannot_be_begun(api, asked):
    messages = [*script("Hi"), {"role": "assistant", "content": '{"a":'}]
    body = api.body(messages=messages, continue_final_message=True, **asked)
    assert "whole answer" in await refusal(api, **body)


async def test_a_dead_end_is_the_grammars_fault(scripted):
    response = await scripted.post(messages=script("ab"), guided_regex=r"a[^\s\S]")
    assert (response.status_code, response.json()["error"]["code"]) == (422, "grammar_dead_end")


async def test_a_bad_word_may_be_a_control_token_but_not_blank(scripted):
    body = {"tools": [WEATHER], "return_token_ids": True}
    for words in ([], ["<tool_call>"]):  # As in vLLM, other tokens may spell the same text.
        tokens = (await scripted.choice(PARIS, bad_words=words, **body))["token_ids"]
        assert (token(scripted, "<tool_call>") in tokens) == (not words)
    assert "bad_words[0]" in await refusal(CHAT, messages=script("Hi"), bad_words=["\n"])


async def test_token_ids_never_join_two_attempts(scripted):
    small = tool("go", {"n": {"type": "integer", "maximum": 9}}, ["n"])
    messages = script(call("go", '{"n": 25}') + "‖" + call("go", '{"n": 7}'))
    response = await scripted.post(messages=messages, tools=[small], return_token_ids=True)
    assert response.json()["error"]["code"] == "value_overridden"


async def test_hidden_thinking_has_no_logprobs(speaking):
    server = speaking("hermes", THINK)
    body = {"include_reasoning": False, "logprobs": True}
    choice = await server.choice("<think>secret</think>Hi", **body)
    assert "".join(entry["token"] for entry in choice["logprobs"]["content"]).startswith("Hi")


@pytest.mark.parametrize("change", [{"tools": [WEATHER]}, {"continue_final_message": False}])
async def test_a_turn_with_headers_is_continued_only_as_an_answer(speaking, change):
    body = {"continue_final_message": True, "add_generation_prompt": False} | change
    response = await speaking("harmony").post(messages=BEGUN, **body)
    assert response.status_code == 400 and "headers" in response.text


@pytest.mark.parametrize("tools", [None, [WEATHER]], ids=["plain", "with tools"])
@pytest.mark.parametrize(("stop", "thought"), [(" two", "one"), ("</think>", "one two")])
async def test_a_stop_token_in_thinking_ends_the_reply(speaking, stop, thought, tools):
    server = speaking("hermes", THINK)
    body = {"stop_token_ids": [token(server, stop)], "tools": tools}
    choice = await server.choice("<think>one two</think>Hi", **body)
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == (thought, "")
    assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", token(server, stop))


@pytest.mark.parametrize(
    ("begun", "thought", "answer"),
    [("<think>one", " two", "Hi you"), ("<think>one two</think>Hi", None, " you")],
)
async def test_a_continued_turn_may_begin_with_a_thought(speaking, begun, thought, answer):
    messages = [*script("<think>one two</think>Hi you"), {"role": "assistant", "content": begun}]
    reply = await speaking("hermes", THINK).buffered(messages=messages, continue_final_message=True)
    message = reply["choices"][0]["message"]
    assert (message.get("reasoning"), message["content"]) == (thought, answer)
