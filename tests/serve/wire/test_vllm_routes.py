"""The routes that clients of `vllm serve` use beside chat."""

import anthropic
import openai
import pytest
import vllm

from serve.errors import ContextFullError
from serve.events import Failed, Finished, Reasoning, Started, Text, Usage
from serve.wire.routes import create_api
from tests.support.apis import CHAT, MESSAGES, RESPONSES, every_api
from tests.support.chat import WEATHER, stream_events, user
from tests.support.listening import listening
from tests.support.replay import Replay, finished
from tests.support.scripted_server import CONTEXT, script

PATH = "/v1/completions"


def prompt(text):
    return f"⟦{text}⟧<|end_of_role|>"


@pytest.fixture
async def gpt(scripted):
    async with listening(create_api(scripted.config, scripted)) as url:
        yield openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


async def tokens_of(server, **body):
    response = await server.http.post("/tokenize", json=body)
    assert response.status_code == 200, response.text
    return response.json()


async def test_each_prompt_has_its_choices(gpt):
    body = {"model": "scripted", "prompt": [prompt("one two"), prompt("three")], "n": 2}
    reply = await gpt.completions.create(**body)
    texts = ["one two", "one two", "three", "three"]
    assert [(c.index, c.text, c.finish_reason) for c in reply.choices] == [
        (index, text, "stop") for index, text in enumerate(texts)
    ]
    streamed = [""] * 4
    async for chunk in await gpt.completions.create(
        **body, stream=True, stream_options={"include_usage": True}
    ):
        for choice in chunk.choices:
            streamed[choice.index] += choice.text
    assert streamed == texts
    assert (chunk.usage.prompt_tokens, chunk.usage.completion_tokens) == (
        reply.usage.prompt_tokens,
        10,
    )


async def test_a_completion_has_16_tokens_unless_told(gpt):
    reply = await gpt.completions.create(model="scripted", prompt=prompt("a " * 40))
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (16, "length")


@pytest.mark.parametrize("as_tokens", [False, True])
async def test_a_completion_follows_a_format(scripted, as_tokens):
    text = prompt('{"a": 1}')
    given = (await tokens_of(scripted, prompt=text))["tokens"] if as_tokens else text
    body = {"prompt": given, "response_format": {"type": "json_object"}}
    assert (await scripted.http.post(PATH, json=body)).json()["choices"][0]["text"] == '{"a": 1}'


async def test_a_prompt_of_tokens_is_echoed_as_text(scripted, gpt):
    tokens = (await tokens_of(scripted, prompt=prompt("one two")))["tokens"]
    extra = {"return_token_ids": True}
    reply = await gpt.completions.create(
        model="scripted", prompt=tokens, echo=True, extra_body=extra
    )
    (choice,) = reply.choices
    assert (choice.text, choice.prompt_token_ids) == (prompt("one two") + "one two", tokens)
    spelt = await scripted.http.post("/detokenize", json={"tokens": choice.token_ids})
    assert spelt.json() == {"prompt": "one two<|end_of_text|>"}


@pytest.mark.parametrize(
    ("side", "kept"), [("left", slice(-3, None)), ("right", slice(3))], ids=["left", "right"]
)
async def test_a_prompt_is_truncated_on_request(scripted, side, kept):
    tokens = (await tokens_of(scripted, prompt=prompt("a " * CONTEXT)))["tokens"]
    tokens = tokens[-1:] + tokens  # The scripted model looks for it.
    body = {"truncate_prompt_tokens": 3, "truncation_side": side, "return_token_ids": True}
    reply = await scripted.http.post(PATH, json=body | {"prompt": tokens, "max_tokens": 1})
    assert reply.json()["choices"][0]["prompt_token_ids"] == tokens[kept]


@pytest.mark.parametrize(
    ("body", "mentions"),
    [
        ({}, "prompt: "),
        ({"prompt": ""}, "no tokens"),
        ({"prompt": []}, "prompt: "),
        ({"prompt": [1, "a"]}, "prompt[1]: "),
        ({"prompt": [-1]}, "prompt[0]: "),
        ({"prompt": [10**8]}, "outside this model's vocabulary"),
        ({"prompt": ["a"] * 129, "n": 2}, "the limit is 256"),
        ({"prompt": "a " * CONTEXT}, "maximum context length"),
        ({"prompt": ["a " * 500] * 30, "prompt_logprobs": 20}, "logprobs would pass the limit"),
        ({"prompt": "a", "suffix": "b"}, "suffix: "),
        ({"prompt": "a", "tools": [WEATHER]}, "/v1/chat/completions"),
        ({"prompt_embeds": "AAAA"}, "prompt_embeds: "),
    ],
)
async def test_a_refused_completion(scripted, body, mentions):
    response = await scripted.http.post(PATH, json=body | {"stream": True})
    assert response.status_code == 400
    assert mentions in CHAT.error(response.json())


@pytest.mark.parametrize("shown", [{"tools": [WEATHER]}, {"guided_json": {"type": "integer"}}])
async def test_tokenize_gives_the_prompt_that_chat_reads(scripted, shown):
    body = {"messages": script("7"), **shown}
    counted = await tokens_of(scripted, **body, return_token_strs=True)
    reply = await scripted.buffered(**body, return_token_ids=True, return_prompt_text=True)
    assert counted["tokens"] == reply["prompt_token_ids"]
    assert (counted["count"], counted["max_model_len"]) == (
        reply["usage"]["prompt_tokens"],
        CONTEXT,
    )
    assert counted["token_strs"] == scripted.engine.hf_tokenizer.convert_ids_to_tokens(
        counted["tokens"]
    )
    spelt = await scripted.http.post("/detokenize", json={"tokens": counted["tokens"]})
    assert spelt.json()["prompt"] == reply["prompt_text"]


@pytest.mark.parametrize("text", ["", "a 😀<|end_of_text|>", "more than fits " * CONTEXT], ids=len)
async def test_tokenize_agrees_with_the_models_tokenizer(scripted, text):
    tokens = (await tokens_of(scripted, prompt=text))["tokens"]
    assert tokens == scripted.engine.hf_tokenizer.encode(text)
    spelt = await scripted.http.post("/detokenize", json={"tokens": tokens})
    assert spelt.json() == {"prompt": text}


async def test_what_a_client_learns_of_the_server():
    http = Replay(model="org/model", api_key="secret").http
    assert (await http.get("/version")).json()["version"] == vllm.__version__
    assert (await http.post("/ping")).status_code == 200
    for path in ("/tokenize", "/detokenize"):
        assert (await http.post(path, json={})).status_code == 401
    http.headers["x-api-key"] = "secret"
    (model,) = (await http.get("/v1/models")).json()["data"]
    assert (model["max_model_len"], model["root"]) == (1024, "org/model")
    embeddings = await http.post("/v1/embeddings", json={"input": "a"})
    assert embeddings.status_code == 404 and "embeddings" in CHAT.error(embeddings.json())


async def test_the_models_folder_is_not_shown():
    assert "/srv" not in (await Replay(model="/srv/model").http.get("/v1/models")).text


@pytest.mark.parametrize(
    ("api", "sentence"),
    [
        (CHAT, f"This model's maximum context length is {CONTEXT} tokens"),
        (RESPONSES, "Your input exceeds the context window of this model"),
        (MESSAGES, "prompt is too long: "),
    ],
    ids=["chat", "responses", "messages"],
)
async def test_a_full_context_is_reported_in_each_apis_own_words(scripted, api, sentence):
    response = await scripted.http.post(api.path, json=api.body(messages=user("a " * CONTEXT)))
    assert response.status_code == 400
    assert api.error(response.json()).startswith(sentence)


async def test_codex_hears_of_a_full_context_in_its_stream():
    http = Replay(Failed(ContextFullError(2000, 1024, exact=True))).http
    body = {"input": "Hi", "stream": True}
    assert (await http.post(RESPONSES.path, json=body)).status_code == 400
    response = await http.post(RESPONSES.path, json=body, headers={"originator": "codex_exec"})
    assert response.status_code == 200
    assert '"error":{"code":"context_length_exceeded"' in response.text.split("response.failed")[-1]


async def test_anthropics_usage_shows_cache_reads_apart():
    end = Finished(0, "stop", None, Usage(chosen_tokens=1, cached_tokens=64))
    async with listening(Replay(Started(100), Text(0, "Hi"), end).app) as url:
        messages = anthropic.AsyncAnthropic(base_url=url, api_key="none").messages
        body = {"model": "m", "max_tokens": 9, "messages": user("Hi")}
        async with messages.stream(**body) as stream:
            replies = [await messages.create(**body), await stream.get_final_message()]
    for reply in replies:
        assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (36, 64)


@every_api
@pytest.mark.parametrize("stream", [False, True])
async def test_thinking_can_be_left_out(api, stream):
    replay = Replay(Started(7), Reasoning(0, "Hm"), Text(0, "Hi"), finished())
    body = api.body(messages=user("Hi"), include_reasoning=False, stream=stream)
    response = await replay.http.post(api.path, json=body)
    outcome = api.streamed(response.text) if stream else api.buffered(response.json())
    assert (outcome.reasoning, outcome.text) == ("", "Hi")


async def test_usage_on_every_chunk(scripted):
    options = {"include_usage": True, "continuous_usage_stats": True}
    body = {"messages": script("one two three"), "stream": True, "stream_options": options}
    chunks = stream_events((await scripted.post(**body, guess=False)).text)
    counts = [chunk["usage"]["completion_tokens"] for chunk in chunks]
    assert counts == sorted(counts) and (counts[0], counts[-1]) == (0, 4) and counts[1] > 0
