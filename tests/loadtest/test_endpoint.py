import json
import socket

import pytest

from loadtest.client.endpoint import Endpoint, Target
from loadtest.errors import BenchError
from tests.loadtest.mock_endpoint import Answer


def stream(mock, answer):
    mock.answer = lambda body: answer
    with Endpoint(Target(url=mock.url)) as endpoint:
        return endpoint.chat({"stream": True})


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_url_may_be_given_in_any_usual_form(mock, path):
    with Endpoint(Target(url=mock.url + path)) as endpoint:
        assert (endpoint.url, endpoint.model) == (f"{mock.url}/v1", "mock")


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(BenchError, match=f"cannot reach {url}"):
            Endpoint(Target(url=url))


@pytest.mark.parametrize("key", [None, "wrong", "clé"])
def test_a_bad_key_points_at_its_flag(mock, key):
    mock.api_key = "sesame"
    with pytest.raises(BenchError, match="--api-key"):
        Endpoint(Target(url=mock.url, api_key=key))


def test_streamed_calls_are_joined_whatever_line_breaks_their_strings_hold(mock):
    calls = [("a", '{"text": "x\u2028y\x85"}'), ("b", "{}")]
    reply = stream(mock, Answer(calls))
    assert [(call.name, call.arguments) for call in reply.calls.values()] == calls
    assert reply.error is None


def test_a_closure_tells_what_was_filled_in_the_first_call(mock):
    repairs = [
        {"call": 0, "pointer": "/a", "kind": "cut"},
        {"call": 0, "pointer": "/b", "kind": "filled"},
        {"call": 1, "pointer": "/c", "kind": "filled"},
    ]
    chunk = json.dumps({"choices": [{"finish_reason": "length", "closure": {"repairs": repairs}}]})
    raw = f": keep-alive\r\n\r\ndata:{chunk}\r\n\r\ndata: [DONE]\r\n\r\n".encode()
    reply = stream(mock, Answer(raw_stream=raw))
    assert (reply.filled, reply.first_output, reply.error) == ({"/b"}, None, None)
    assert [repair.pointer for repair in reply.closure.repairs] == ["/a", "/b", "/c"]


def test_a_reply_gathers_its_records_and_its_dropped_calls(mock):
    choices = [
        {"delta": {}, "choice_logprobs": [{"kind": "call"}]},
        {"delta": {}, "choice_logprobs": [{"kind": "tool"}]},
        {"finish_reason": "length", "closure": {"repairs": [{"kind": "dropped", "tool": "rm"}]}},
    ]
    raw = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    reply = stream(mock, Answer(raw_stream=raw.encode()))
    assert reply.choice_logprobs == [{"kind": "call"}, {"kind": "tool"}]
    assert reply.dropped == ["rm"]


@pytest.mark.parametrize(
    ("raw", "error"),
    [
        (b'data: {"error": {"message": "out of memory"}}\n\n', "out of memory"),
        (b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n', "without a finish_reason"),
        (b"data: <html>\n\n", "not a chat completion"),
        (b"data: [1]\n\n", "not a chat completion"),
    ],
)
def test_a_broken_stream_is_a_failed_request(mock, raw, error):
    assert error in stream(mock, Answer(raw_stream=raw)).error


def test_metrics_are_read_beside_the_api_with_its_key(mock):
    mock.api_key = "sesame"
    with Endpoint(Target(url=f"{mock.url}/v1/", api_key="sesame")) as endpoint:
        assert endpoint.metrics() == ""
        mock.metrics = "up 1"
        assert endpoint.metrics() == "up 1"
