"""The whole stack with a real model that reads images."""

import pytest

from tests.support.apis import CHAT, MESSAGES, every_api
from tests.support.chat import named, tool, user
from tests.support.images import asked, plain, returned, sign
from tests.support.models import SMOLVLM
from tests.support.stack import serving

pytestmark = pytest.mark.stack

CONTEXT = 1024
# So small a model copies a listed value from its prompt, but reads one that a pattern asks for.
WEATHER = tool("get_weather", {"city": {"type": "string", "pattern": "^[A-Z][a-z]+$"}}, ["city"])
ASK = "Which city is written in the image?"
CALL = {"tools": [WEATHER], "tool_choice": named(WEATHER), "temperature": 0, "on_override": "force"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    flags = ["--", "--dtype=float32", f"--max-model-len={CONTEXT}", "--max-num-seqs=4"]
    flags += ['--mm-processor-kwargs={"do_image_splitting": false}']  # One tile, not seventeen.
    with serving(SMOLVLM, tmp_path_factory.mktemp("stack"), *flags) as stack:
        yield stack


def city_asked_for(stack, api, messages):
    response = stack.http.post(api.path, json=api.body(messages=messages, **CALL))
    assert response.status_code == 200, response.text
    ((_, arguments),) = api.buffered(response.json()).calls
    return arguments["city"]


@every_api
@pytest.mark.parametrize("city", ["Berlin", "Tokyo"])
def test_the_call_depends_on_the_image(stack, api, city):
    assert city_asked_for(stack, api, asked(api, (sign(city),), ASK)) == city


@every_api
def test_the_call_depends_on_a_tools_image(stack, api):
    messages = [*user("Take a screenshot."), *returned(api, (sign("Madrid"),)), *user(ASK)]
    assert city_asked_for(stack, api, messages) == "Madrid"


def test_options_are_scored_with_the_image(stack):
    listed = tool("get_weather", {"city": {"enum": ["Lima", "Paris", "Tokyo"]}}, ["city"])

    def odds_of_paris(shown):
        body = CALL | {"tools": [listed], "messages": asked(CHAT, (sign(shown),), ASK)}
        (choice,) = stack.post(**body, choice_logprobs=True).json()["choices"]
        (record,) = (each for each in choice["choice_logprobs"] if each["kind"] == "enum")
        posteriors = {option["value"]: option["posterior"] for option in record["options"]}
        return posteriors["Paris"] / posteriors["Tokyo"]

    assert odds_of_paris("Paris") > 1 > odds_of_paris("Tokyo")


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
    assert city_asked_for(stack, CHAT, asked(CHAT, (sign("Tokyo"),), f"<image> {ASK}")) == "Tokyo"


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
