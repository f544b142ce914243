"""Small pictures, and the parts that carry them in each API."""

from base64 import b64encode
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

from tests.support.apis import CHAT, RESPONSES
from tests.support.chat import user


def encoded(image, kind="PNG", **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return b64encode(file.getvalue()).decode()


def plain(colour, size=(64, 64), kind="PNG"):
    return encoded(Image.new("RGB", size, colour), kind)


def sign(text):
    image = Image.new("RGB", (256, 128), "white")
    ImageDraw.Draw(image).text((20, 30), text, fill="black", font=ImageFont.load_default(56))
    return encoded(image)


def part(api, item):
    """Text, or in a tuple an image's base64."""
    if isinstance(item, str):
        return {"type": "input_text" if api is RESPONSES else "text", "text": item}
    url = f"data:image/png;base64,{item[0]}"
    if api is CHAT:
        return {"type": "image_url", "image_url": {"url": url, "detail": "auto"}}
    if api is RESPONSES:
        return {"type": "input_image", "image_url": url}
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": item[0]},
    }


def asked(api, *items):
    return user([part(api, item) for item in items])


def returned(api, *items):
    """A call to `screenshot`, and its result."""
    content = [part(api, item) for item in items]
    if api is CHAT:
        call = {"id": "a", "function": {"name": "screenshot", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": "a", "content": content}
        return [{"role": "assistant", "tool_calls": [call]}, result]
    if api is RESPONSES:
        call = {"type": "function_call", "call_id": "a", "name": "screenshot", "arguments": "{}"}
        return [call, {"type": "function_call_output", "call_id": "a", "output": content}]
    use = {"type": "tool_use", "id": "a", "name": "screenshot", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": content}
    return [{"role": "assistant", "content": [use]}, *user([result])]
