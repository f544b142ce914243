"""From an image in a request to its place in the prompt."""

import pytest
from PIL import Image as Pillow

from serve.config import Limits
from serve.errors import ApiError
from serve.model.image_files import decode_images
from serve.model.images import LEFT_OUT
from serve.model.prompt import Prompter
from serve.request import Image
from tests.support.apis import CHAT, every_api
from tests.support.chat import tool, user
from tests.support.images import asked, encoded, plain, returned
from tests.support.replay import refusal, understood
from tests.support.scripted_server import script

RED, BLUE = plain("red"), plain("blue")
SCREENSHOT = tool("screenshot", {})
PARTS = (
    "{% for m in messages %}[{{ m.role }}]{% if m.content is string %}{{ m.content }}"
    "{% elif m.role == 'user' %}{% for p in m.content %}{{ p.text or '(part)' }}{% endfor %}"
    "{% else %}{{ m.content }}{% endif %}{% endfor %}"
)


class Eyes:
    def placeholder(self, number):
        return f"(image {number})"

    def expand(self, tokens, images, salt):
        return tokens, [image.base64 for image in images]


def seen(server, request, template=None):
    """The prompt's text and its images, for a model that reads them."""
    hf = server.engine.hf_tokenizer
    prompter = Prompter(hf, server.tokenizer, 1024, vision=Eyes(), chat_template=template)
    tokens, images = prompter.with_images(request, prompter.encode(request))
    return server.tokenizer.decode(tokens), images


@every_api
async def test_each_image_keeps_its_place(scripted, api):
    messages = [*asked(api, "Is", (RED,), "shown?"), *returned(api, "Now:", (BLUE,))]
    text, images = seen(scripted, await understood(api, **api.body(messages=messages)), PARTS)
    assert "[user]Is(part)shown?" in text and "Now:" in text.partition("shown?")[2]
    assert images == [RED, BLUE]


async def test_results_that_come_out_of_order_take_their_images_along(scripted):
    (turn, first), (_, second) = returned(CHAT, "A", (RED,)), returned(CHAT, "B", (BLUE,))
    turn["tool_calls"].append(turn["tool_calls"][0] | {"id": "b"})
    messages = [*user("Look."), turn, second | {"tool_call_id": "b"}, first]
    text, images = seen(scripted, await understood(CHAT, messages=messages, tools=[SCREENSHOT]))
    assert text.index("A\n(image 1)") < text.index("B\n(image 2)")
    assert images == [RED, BLUE]


@every_api
async def test_a_text_model_is_told_of_a_tools_image_and_refuses_a_users(scripted, api):
    messages = [*script("Done"), *returned(api, "Taken.", ("not even an image",))]
    request = await understood(api, **api.body(messages=messages))
    assert f"Taken.\n{LEFT_OUT}" in scripted.tokenizer.decode(scripted.prompter.encode(request))
    served = await scripted.http.post(api.path, json=api.body(messages=messages))
    assert api.buffered(served.json()).text == "Done"
    refused = await scripted.http.post(api.path, json=api.body(messages=asked(api, (RED,))))
    assert refused.status_code == 400 and "text only" in api.error(refused.json())


async def test_an_image_has_no_place_in_a_system_message():
    messages = [asked(CHAT, (RED,))[0] | {"role": "system"}]
    assert "system" in await refusal(CHAT, messages=messages)


def decoded(*images, **limits):
    return decode_images([Image("mark", image) for image in images], Limits(**limits))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF"])
def test_each_format(kind):
    (image,) = decoded(plain("blue", kind=kind))
    assert image.getpixel((9, 9)) == pytest.approx((0, 0, 255), abs=3)


def test_an_image_is_read_as_a_viewer_shows_it():
    turned = Pillow.Exif()
    turned[0x0112] = 6
    photo = encoded(Pillow.new("L", (30, 20)), "JPEG", exif=turned)
    upright, clear = decoded(photo, encoded(Pillow.new("RGBA", (2, 2))))
    assert (upright.size, upright.mode, clear.getpixel((0, 0))) == ((20, 30), "RGB", (255,) * 3)


@pytest.mark.parametrize(
    ("images", "limits", "mentions"),
    [
        ([RED, None], {}, "image 2 must be inline"),
        (["é"], {}, "is not a PNG"),
        ([plain("red", kind="TIFF")], {}, "is not a PNG"),
        ([RED[:120]], {}, "is damaged"),
        ([RED] * 3, {"images": 2}, "there are 3 images"),
        ([RED], {"image_bytes": 99}, "limit of 99 bytes"),
        ([RED[:120]], {"image_pixels": 4095}, "limit of 4,095 pixels"),
        ([RED[:120]] * 9, {"image_pixels": 4096}, "together"),
        ([encoded(Pillow.new("1", (14_000, 14_000)))], {}, "limit of 16,777,216 pixels"),
    ],
    ids=["URL", "text", "TIFF", "cut", "count", "bytes", "pixels", "sum", "bomb"],
)
def test_a_refusal_comes_before_any_pixels_are_decoded(images, limits, mentions):
    with pytest.raises(ApiError, match=mentions):
        decoded(*images, **limits)
