"""What the routes accept, refuse and send."""

import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import SecretStr

from serve.config import Limits
from tests.support.chat import WEATHER, answer_format, calls_of, named, tool, user
from tests.support.scripted_server import call, script

PATH = "/v1/chat/completions"
HI = {"messages": script("Hi")}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
REMOTE = {"$ref": "https://example.invalid/seat.json"}


@pytest.mark.parametrize(
    ("change", "mentions"),
    [
        ({"messages": []}, "messages"),
        ({"messages": user([IMAGE])}, "this model reads text only"),
        ({"messages": user(["bare"])}, "messages[0].content"),
        ({"messages": [{"role": "function", "content": ""}]}, "messages[0].role"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": True}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"n": 1000}, "n: "),
        ({"stop": [1]}, "stop[0]"),
        ({"seed": 2**64}, "seed"),
        ({"top_logprobs": 2}, "logprobs"),
        ({"logit_bias": {"x": 1}}, "logit_bias"),
        ({"logit_bias": {"999999": 1}}, "999999"),
        ({"on_truncation": "guess"}, "on_truncation"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tool_choice": "sometimes"}, "tool_choice"),
        ({"tools": [WEATHER], "tool_choice": named(tool("open_garage", {}))}, "open_garage"),
        ({"tools": [WEATHER, WEATHER]}, "get_weather"),
        ({"tools": [tool('a"b', {})]}, "tools[0].function.name"),
        ({"tools": [{"type": "web_search"}]}, 'tools[0]: the type "web_search"'),
        ({"tools": [tool("brew", {"strength": "strong"})]}, 'tool "brew", /properties/strength'),
        ({"tools": [tool("book", {"seat": REMOTE})]}, 'tool "book", /properties/seat'),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        ({"response_format": answer_format({"enum": []})}, "response_format"),
        *(
            ({name: value}, name)
            for name, value in {
                "audio": {},
                "chat_template": "{{ 1 }}",
                "choice_logprobs": {"kinds": ["word"]},
                "functions": [WEATHER["function"]],
                "min_tokens": -1,
                "modalities": ["audio"],
                "reasoning_effort": "huge",
                "use_beam_search": True,
                "vllm_xargs": {"callseal": 1},
            }.items()
        ),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
async def test_a_refusal_names_its_cause(scripted, change, mentions, stream):
    response = await scripted.post(**HI | change, stream=stream)
    assert response.status_code == 400
    assert mentions in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b'{"messages": "\xff"}', 400),
        (b'{"\\ud800": 1}', 400),
        (b'{"temperature": NaN}', 400),
        (b'{"metadata": ' + b"[" * 100_000, 400),
        (b" " * (Limits().body_bytes + 1), 413),
    ],
    ids=["empty", "array", "not UTF-8", "lone surrogate", "NaN", "deep", "huge"],
)
async def test_an_unreadable_body(scripted, body, status):
    response = await scripted.http.post(PATH, content=body)
    assert response.status_code == status
    assert "body" in response.json()["error"]["message"]


async def test_a_body_saved_on_windows(scripted):
    saved = json.dumps(HI, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    response = await scripted.http.post(PATH, content=saved)
    assert response.json()["choices"][0]["message"]["content"] == "Hi"


async def test_what_clients_send_without_meaning_anything_by_it(scripted):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "content": None, "refusal": None, "annotations": []},
        *HI["messages"],
    ]
    nothing = dict.fromkeys(["tools", "seed", "audio", "stream", "response_format"])
    reply = await scripted.buffered(
        messages=messages, user="u", stop="", store=False, top_p=0, **nothing
    )
    assert reply["choices"][0]["message"]["content"] == "Hi"


async def test_max_completion_tokens_wins(scripted):
    reply = await scripted.reply("one two three", max_tokens=1, max_completion_tokens=2)
    assert reply["choices"][0]["message"]["content"] == "one two"


async def test_replies_fit_the_official_types(scripted):
    body = {"messages": script("So.\n" + call("get_weather", '{"city": "Rio"')), "max_tokens": 6}
    body |= {"tools": [WEATHER], "logprobs": True, "top_logprobs": 1, "on_truncation": "close"}
    ChatCompletion.model_validate(await scripted.buffered(**body), strict=True)
    chunks = [ChatCompletionChunk.model_validate(c) for c in await scripted.chunks(**body)]
    assert len({chunk.id for chunk in chunks}) == 1
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.usage is not None for chunk in chunks].count(True) == 1
    assert "usage" not in (await scripted.post(**body, stream=True)).text


async def test_an_unsupported_keyword_is_reported_when_the_client_asks(scripted):
    book = tool("book", {"seat": REMOTE}, ["seat"])
    body = {"messages": script(call("book", '{"seat": 4}')), "tools": [book]}
    reply = await scripted.buffered(**body, on_unsupported="report")
    assert calls_of(reply["choices"][0]) == [("book", {"seat": 4})]
    assert reply["unenforced"] == [
        {"tool": "book", "pointer": "/properties/seat", "keyword": "$ref"}
    ]
    first, *_ = await scripted.chunks(**body, on_unsupported="report")
    assert first["unenforced"] == reply["unenforced"]


async def test_unknown_models_and_routes(scripted):
    for response in (await scripted.post(**HI, model="gpt-4"), await scripted.http.get("/v1/x")):
        assert response.status_code == 404
        assert response.json()["error"]["message"]
    assert (await scripted.http.get("/v1/models/scripted")).json()["id"] == "scripted"


async def test_an_api_key_guards_everything_but_health(scripted):
    http = scripted.variant(api_key=SecretStr("secret")).http
    for key, status in ((b"", 401), (b"Bearer wr\xf6ng", 401), (b"Bearer secret", 200)):
        headers = {"authorization": key}
        assert (await http.post(PATH, json=HI, headers=headers)).status_code == status
        assert (await http.get("/v1/models", headers=headers)).status_code == status
    assert (await http.get("/health")).status_code == 200


HOST = (
    r"^(?=.{1,253}\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
    r"(?:\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\.?$"
)


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({"properties": {"a": {"type": "string", "required": False}}}, {"a": "x"}),
        ({"properties": {"a": {"type": "integer"}}, "required": None}, {"a": 2}),
        ({"properties": [], "additionalProperties": False}, {}),
        ({"type": "OBJECT", "properties": {"a": {"type": "INTEGER"}}}, {"a": 2}),
        ({"properties": {"a": {"type": "string", "pattern": "(?i)^(red|tan)$"}}}, {"a": "ReD"}),
        ({"properties": {"a": {"format": "hostname", "pattern": HOST}}}, {"a": "a.example"}),
    ],
    ids=["required on a property", "required null", "[]", "upper case", "(?i)", "zod's host"],
)
async def test_schemas_as_real_servers_emit_them(scripted, schema, arguments):
    offered = {"type": "function", "function": {"name": "go", "parameters": schema}}
    choice = await scripted.choice(call("go", json.dumps(arguments)), tools=[offered])
    assert calls_of(choice) == [("go", arguments)]
