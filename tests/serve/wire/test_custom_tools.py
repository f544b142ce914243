"""Tools that take free text, or text in a grammar."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve.events import Arguments, CallOpened
from serve.request import Message, PastCall, Request, Tool
from serve.wire.parsing.custom_tools import CustomCalls
from tests.support.apis import CHAT, RESPONSES
from tests.support.chat import WEATHER, stream_events, user
from tests.support.replay import understood
from tests.support.scripted_server import call, script

PATCH = '*** Begin\n+say("é\\n")\n*** End'
PATCHES = {
    "syntax": "lark",
    "definition": 'start: "*** Begin" LF line+ "*** End"\nline: "+" /.*/ LF\n%import common.LF',
}
both_apis = pytest.mark.parametrize("api", [CHAT, RESPONSES], ids=lambda api: api.name)


def body_of(api, text, grammar=None, choice="auto", max_tokens=None, **rest):
    """To a model that wants to call `jot` with each text in turn."""
    wish = "‖".join(call("jot", json.dumps({"input": t}, ensure_ascii=False)) for t in text)
    body = api.body(
        messages=script(f"0x{wish.encode().hex()}" if len(text) == 1 else wish),
        tools=[WEATHER],
        max_tokens=max_tokens,
        **rest,
    )
    if api is CHAT:
        form = {"format": {"type": "grammar", "grammar": grammar}} if grammar else {}
        body["tools"] = [*body["tools"], {"type": "custom", "custom": {"name": "jot", **form}}]
        named = {"type": "custom", "custom": {"name": "jot"}}
    else:
        form = {"format": {"type": "grammar", **grammar} if grammar else {"type": "text"}}
        body["tools"] = [*body["tools"], {"type": "custom", "name": "jot", **form}]
        named = {"type": "custom", "name": "jot"}
    return body | {"tool_choice": named if choice == "named" else choice}


async def inputs(server, api, body):
    """The texts of the calls, once the stream has agreed, and the part that holds `closure`."""
    buffered = await server.http.post(api.path, json=body)
    assert buffered.status_code == 200, buffered.text
    reply = buffered.json()
    stream = (await server.http.post(api.path, json=body | {"stream": True})).text
    if api is CHAT:
        reply = reply["choices"][0] | {"unenforced": reply.get("unenforced")}
        calls = reply["message"].get("tool_calls", [])
        assert all(each["type"] == "custom" for each in calls)
        texts = [each["custom"]["input"] for each in calls]
        deltas = (chunk["choices"][0]["delta"] for chunk in stream_events(stream))
        pieces = [c["custom"]["input"] for delta in deltas for c in delta.get("tool_calls", ())]
    else:
        api.buffered(reply)
        texts = [item["input"] for item in reply["output"] if item["type"] == "custom_tool_call"]
        kind = "response.custom_tool_call_input.delta"
        pieces = [event["delta"] for event in api.events(stream) if event["type"] == kind]
    assert "".join(pieces) == "".join(texts)
    return texts, reply


@both_apis
@pytest.mark.parametrize(("grammar", "choice"), [(None, "auto"), (PATCHES, "named")])
async def test_the_client_gets_the_text(scripted, api, grammar, choice):
    assert (await inputs(scripted, api, body_of(api, [PATCH], grammar, choice)))[0] == [PATCH]


@both_apis
async def test_a_cut_text_is_finished_closed_or_dropped(scripted, api):
    async def cut(policy):
        body = body_of(api, [PATCH], PATCHES, "named", max_tokens=3, on_truncation=policy)
        return await inputs(scripted, api, body)

    assert (await cut("finish"))[0] == [PATCH]
    assert (await cut("drop"))[0] == []
    (text,), reply = await cut("close")
    assert text != PATCH and text.startswith("*** Begin\n+") and text.endswith("\n*** End")
    assert {"call": 0, "pointer": "/input", "kind": "cut"} in reply["closure"]["repairs"]


@both_apis
async def test_a_text_outside_the_grammar_is_not_bent_into_it(scripted, api):
    digits = {"syntax": "regex", "definition": "[0-9]{3}"}
    texts, reply = await inputs(scripted, api, body_of(api, ["12345", "678"], digits))
    assert (texts, reply["overrides"][0]["wanted"]) == (["678"], "12345")


@both_apis
async def test_a_grammar_is_enforced_refused_or_reported(scripted, api):
    body = body_of(api, ["aa"], {"syntax": "regex", "definition": r"(a)\1"})
    refused = await scripted.http.post(api.path, json=body)
    assert refused.status_code == 400 and 'tool "jot"' in api.error(refused.json())
    texts, reply = await inputs(scripted, api, body | {"on_unsupported": "report"})
    assert (texts, [each["tool"] for each in reply["unenforced"]]) == (["aa"], ["jot"])


async def test_the_model_is_shown_the_grammar():
    request = await understood(RESPONSES, **body_of(RESPONSES, ["a"], PATCHES))
    assert (
        PATCHES["definition"] in request.tools[1].parameters["properties"]["input"]["description"]
    )


async def test_past_calls_read_the_same_in_both_apis():
    custom = {"id": "a", "type": "custom", "custom": {"name": "jot", "input": PATCH}}
    chat = [
        {"role": "assistant", "tool_calls": [custom]},
        {"role": "tool", "tool_call_id": "a", "content": "Done"},
    ]
    items = [
        {"type": "custom_tool_call", "call_id": "a", "name": "jot", "input": PATCH},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Done"},
    ]
    past = PastCall("a", "jot", json.dumps({"input": PATCH}, ensure_ascii=False))
    history = (Message("assistant", "", calls=(past,)), Message("tool", "Done", answers_call="a"))
    assert (await understood(CHAT, messages=user("Hi") + chat)).messages[1:] == history
    assert (await understood(RESPONSES, input=user("Hi") + items)).messages[1:] == history


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    text=st.text(st.sampled_from('a"\\u:}\n\x00é😀')), escaped=st.booleans(), size=st.integers(1, 7)
)
def test_the_text_does_not_depend_on_how_the_arguments_were_split(text, escaped, size):
    arguments = json.dumps({"input": text}, ensure_ascii=escaped)
    pieces = [Arguments(0, 0, arguments[at : at + size]) for at in range(0, len(arguments), size)]
    calls = CustomCalls(Request((), (Tool("jot", custom=True),)))
    _, *unwrapped = calls.unwrap([CallOpened(0, 0, "jot"), *pieces])
    assert "".join(piece.text for piece in unwrapped) == text


@pytest.mark.parametrize(
    ("pattern", "wanted"), [("[a-z]{1,8}", "rm -rf"), ("del [a-z]{1,8}", "del Prod")]
)
async def test_no_spelling_of_a_text_is_mended(scripted, pattern, wanted):
    body = body_of(CHAT, [wanted], {"syntax": "regex", "definition": pattern}, on_override="error")
    response = await scripted.post(**body)
    assert response.status_code == 422 and f"cannot be {wanted}" in CHAT.error(response.json())


async def test_a_line_that_a_patch_may_not_have_is_not_written_over(scripted):
    patch = "*** Begin\n+x\n\n+y\n*** End"
    texts, reply = await inputs(scripted, CHAT, body_of(CHAT, [patch], PATCHES, max_tokens=20))
    assert (texts, reply["overrides"][0]["wanted"]) == ([], patch)
