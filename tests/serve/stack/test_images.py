"""The whole stack with a real model that reads images."""

import pytest

from tests.support.apis import CHAT, MESSAGES, every_api
from tests.support.chat import calls_of, named, tool, user
from tests.support.images import asked, plain, returned
from tests.support.models import SMOLVLM
from tests.support.stack import serving

pytestmark = pytest.mark.stack

CONTEXT = 1024
PAINT = tool("paint", {"colour": {"enum": ["green", "red", "blue"]}}, ["colour"])
ASK = "What colour is the image? Paint with that colour."
CALL = {"tools": [PAINT], "tool_choice": named(PAINT), "temperature": 0, "on_override": "force"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    flags = ["--", "--dtype=float32", f"--max-model-len={CONTEXT}", "--max-num-seqs=4"]
    flags += ['--mm-processor-kwargs={"do_image_splitting": false}']  # One tile, not seventeen.
    with serving(SMOLVLM, tmp_path_factory.mktemp("stack"), *flags) as stack:
        yield stack


def painted(stack, api, messages):
    response = stack.http.post(api.path, json=api.body(messages=messages, **CALL))
    assert response.status_code == 200, response.text
    ((_, arguments),) = api.buffered(response.json()).calls
    return arguments["colour"]


@every_api
@pytest.mark.parametrize("colour", ["red", "blue"])
def test_the_call_depends_on_the_image(stack, api, colour):
    assert painted(stack, api, asked(api, (plain(colour),), ASK)) == colour


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_the_call_depends_on_a_tools_image(stack, colour):
    messages = [*user("Take a screenshot."), *returned(MESSAGES, (plain(colour),)), *user(ASK)]
    assert painted(stack, MESSAGES, messages) == colour


def test_options_are_scored_with_the_image(stack):
    messages = asked(CHAT, (plain("blue"),), ASK)
    (choice,) = stack.post(messages=messages, **CALL, choice_logprobs=True).json()["choices"]
    (record,) = (each for each in choice["choice_logprobs"] if each["kind"] == "enum")
    likeliest = max(record["options"], key=lambda option: option["posterior"])
    assert (
        calls_of(choice)
        == [("paint", {"colour": likeliest["value"]})]
        == [("paint", {"colour": "blue"})]
    )


def test_the_prompt_is_the_processors_own(stack):
    from PIL import Image
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False)
    parts = [{"type": "image"}, {"type": "text", "text": "Or"}, {"type": "image"}]
    text = processor.apply_chat_template(user(parts), add_generation_prompt=True)
    (expected,) = processor(text=text, images=[Image.new("RGB", (64, 64))] * 2)["input_ids"]
    items = (plain("red"),), "Or", (plain("blue"),)
    assert (
        stack.http.post("/tokenize", json={"messages": asked(CHAT, *items)}).json()["tokens"]
        == expected
    )
    counted = stack.http.post(
        "/v1/messages/count_tokens", json={"messages": asked(MESSAGES, *items)}
    )
    assert counted.json() == {"input_tokens": len(expected)}


def test_a_typed_placeholder_is_text(stack):
    assert painted(stack, CHAT, asked(CHAT, (plain("red"),), f"<image> {ASK}")) == "red"


@pytest.mark.parametrize(
    ("images", "code"),
    [
        ([plain("red")[:100]], "invalid_image"),
        ([plain("red", (5000, 5000))], "invalid_image"),
        ([plain("red")] * 16, "context_length_exceeded"),
    ],
    ids=["damaged", "oversized", "more than the context holds"],
)
def test_a_refused_image(stack, images, code):
    response = stack.post(messages=asked(CHAT, *((image,) for image in images)), stream=True)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)
