import json
from pathlib import Path

import pytest

from tests.loadtest.closing_endpoint import OVERRIDES
from tests.loadtest.labelled_model import read
from tests.loadtest.mock_endpoint import Answer

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
PAST_CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
CASE = {
    "id": "oslo",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
        {"role": "assistant", "content": None, "tool_calls": [PAST_CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "Where?"},
        {"role": "user", "content": "Oslo."},
    ],
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    "expected": [{"weather": {"city": ["Oslo"]}}],
}
OSLO = '{"city": "Oslo"}'


def response(text, arguments, cut):
    """The buffered reply, and the events of its stream."""
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    call = {"type": "function_call", "name": "weather", "arguments": arguments}
    status = "incomplete" if cut else "completed"
    usage = {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 20}, "output_tokens": 7}
    whole = {"object": "response", "status": status, "error": None, "usage": usage}
    whole["output"] = [{"type": "reasoning"}, message, *([call] if arguments else [])]
    added = {"type": "response.output_item.added"}
    events = [
        added | {"output_index": 1, "item": message | {"content": []}},
        *({"type": "response.output_text.delta", "delta": letter} for letter in text),
    ]
    if arguments:
        delta = {"type": "response.function_call_arguments.delta", "output_index": 2}
        events.append(added | {"output_index": 2, "item": call | {"arguments": ""}})
        events += [delta | {"delta": letter} for letter in arguments]
        events.append({"type": "response.output_item.done", "output_index": 2, "item": call})
    return whole, [*events, {"type": f"response.{status}", "response": whole}]


def message(text, arguments, cut):
    ending = {"stop_reason": "max_tokens" if cut else "end_turn"}
    usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 7}
    call = {"type": "tool_use", "name": "weather", "input": {}}
    blocks = [{"type": "text", "text": text}]
    start, delta = {"type": "content_block_start"}, {"type": "content_block_delta"}
    events = [
        {"type": "message_start", "message": {"usage": usage | {"output_tokens": 0}}},
        start | {"index": 0, "content_block": {"type": "text", "text": ""}},
        *(delta | {"index": 0, "delta": {"text": letter}} for letter in text),
    ]
    if arguments:
        blocks.append(call | {"input": json.loads(arguments)})
        pieces = ["", *(arguments if arguments != "{}" else "")]
        events.append(start | {"index": 1, "content_block": call})
        events += [delta | {"index": 1, "delta": {"partial_json": piece}} for piece in pieces]
    counts = {"input_tokens": None, "output_tokens": 7}
    events.append({"type": "message_delta", "delta": ending, "usage": counts})
    return {"type": "message", "content": blocks, "usage": usage} | ending, events


REPLIES = {"responses": response, "messages": message}


def answer(whole, events):
    lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Answer(raw_body=whole, raw_stream="".join(lines).encode())


@pytest.fixture
def climb(mock, bench):
    def run(api, reply, *flags, case=CASE):
        Path("mine.jsonl").write_text(json.dumps(case))
        mock.answer = lambda body: reply
        own = "--cases", "mine.jsonl", "--budgets", 3, "--json", "run.json"
        return bench("ladder", "--api", api, *own, *flags)

    return run


@pytest.mark.parametrize("flags", [[], ["--stream"]])
@pytest.mark.parametrize("api", REPLIES)
@pytest.mark.parametrize(
    ("text", "arguments", "cut", "grade"),
    [
        ("", OSLO, False, "correct"),
        ("Checking.", '{"city": "Os"}', True, "harmful"),
        ("Let me", "", True, "empty or error"),
        ('{"na', "", True, "leaked"),
        ("", "{}", True, "broken"),
    ],
)
def test_a_reply_has_the_same_class_in_each_api(climb, api, flags, text, arguments, cut, grade):
    result = climb(api, answer(*REPLIES[api](text, arguments, cut)), *flags)
    assert f"/{api}" in result.stdout
    run = read("run.json")
    outcome = run["climbs"][0]["by_budget"]["3"]
    assert (run["api"], run["summary"]["3"]["grades"][grade]) == (api, 1)
    assert outcome["calls"] == ([["weather", arguments]] if arguments else [])
    assert (outcome["content"], outcome["finish_reason"] == "length") == (text, cut)
    assert [*outcome["usage"].values()][:3] == [30, 20, 7]


@pytest.mark.parametrize("flags", [[], ["--stream"]])
@pytest.mark.parametrize("api", REPLIES)
def test_overrides_are_read_where_each_api_has_them(climb, api, flags):
    whole, events = REPLIES[api]("", OSLO, False)
    climb(api, answer(whole | OVERRIDES, [*events[:-1], events[-1] | OVERRIDES]), *flags)
    assert read("run.json")["climbs"][0]["ample"]["overrides"] == OVERRIDES["overrides"]


@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("responses", {"code": "value_overridden", "message": "no"}),
        ("messages", {"error": {"message": "no", "details": {"error_code": "value_overridden"}}}),
    ],
)
def test_a_refused_value_is_an_answer_in_each_api(climb, api, error):
    assert climb(api, answer({}, [{"type": "error"} | error]), "--stream").exit_code == 0
    assert read("run.json")["climbs"][0]["ample"]["refused"]


def test_a_case_becomes_a_request_for_a_response(climb, mock):
    climb("responses", answer(*response("", OSLO, False)), "--extra-body", '{"top_p": 0.5}')
    assert mock.paths == {"/v1/responses"}
    assert mock.requests[-1] == {
        "model": "mock",
        "input": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Weather?"},
            {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c1", "output": "Where?"},
            {"role": "user", "content": "Oslo."},
        ],
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}],
        "tool_choice": "required",
        "max_output_tokens": 3,
        "temperature": 0,
        "top_p": 0.5,
        "store": False,
    }


def test_a_case_becomes_a_request_for_a_message(climb, mock):
    climb("messages", answer(*message("", OSLO, False)), "--stream")
    call = {"type": "tool_use", "id": "c1", "name": "weather", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "Where?"}
    assert mock.paths == {"/v1/messages"}
    assert mock.requests[-1] == {
        "model": "mock",
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result, {"type": "text", "text": "Oslo."}]},
        ],
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
        "tool_choice": {"type": "any"},
        "max_tokens": 3,
        "temperature": 0,
        "stream": True,
    }


@pytest.mark.parametrize(
    ("api", "last", "cause"),
    [
        ("responses", {"type": "error", "message": "lost"}, "lost"),
        ("responses", {"type": "response.failed", "response": {"error": {"message": "x"}}}, ": x"),
        ("responses", {"type": "response.completed"}, "not a response object"),
        ("responses", {"type": "ping"}, "without a finish_reason"),
        ("messages", {"type": "error", "error": {"message": "lost"}}, "lost"),
        ("messages", {"type": "ping"}, "without a finish_reason"),
    ],
)
def test_a_stream_that_ends_badly_is_a_failure(climb, api, last, cause):
    whole, events = REPLIES[api]("", OSLO, False)
    result = climb(api, answer(whole, [*events[:-1], last]), "--stream")
    assert result.exit_code == 1
    assert cause in result.stderr


@pytest.mark.parametrize("api", REPLIES)
@pytest.mark.parametrize(
    ("added", "flags", "cause"),
    [([], ["--seed", 1], "has no seed"), ([{"role": "tool"}], [], "lacks 'tool_call_id'")],
)
def test_what_an_api_cannot_carry_is_refused_at_once(climb, mock, api, added, flags, cause):
    result = climb(api, Answer(), *flags, case=CASE | {"messages": CASE["messages"] + added})
    assert (result.exit_code, mock.requests) == (1, [])
    assert cause in result.stderr
