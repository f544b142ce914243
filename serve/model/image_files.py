"""Decodes a request's images, once all are known to be within the limits."""

from binascii import a2b_base64
from collections.abc import Sequence
from io import BytesIO

from PIL import Image as Pillow
from PIL import ImageOps

from serve.config import Limits
from serve.errors import ApiError
from serve.request import Image

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_LARGEST_AT_ONCE = 8


def decode_images(images: Sequence[Image], limits: Limits) -> list[Pillow.Image]:
    if len(images) > limits.images:
        raise _refusal(f"there are {len(images)} images, and the limit is {limits.images}")
    opened = [_open(image, number, limits) for number, image in enumerate(images, 1)]
    most = _LARGEST_AT_ONCE * limits.image_pixels
    if sum(each.width * each.height for each in opened) > most:
        raise _refusal(f"the images together have more than the limit of {most:,} pixels")
    return [_on_white(each, number) for number, each in enumerate(opened, 1)]


def _open(image: Image, number: int, limits: Limits) -> Pillow.Image:
    """Reads its header only."""
    if image.base64 is None:
        raise _refusal(f"image {number} must be inline, in base64; this server fetches no URL")
    too_large = _refusal(
        f"image {number} has more than the limit of {limits.image_pixels:,} pixels"
    )
    try:
        data = a2b_base64(image.base64)
        if len(data) > limits.image_bytes:
            raise _refusal(
                f"image {number} has more than the limit of {limits.image_bytes:,} bytes"
            )
        opened = Pillow.open(BytesIO(data), formats=_FORMATS)
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning):
        raise too_large from None
    except (ValueError, OSError):
        raise _refusal(f"image {number} is not a PNG, JPEG, WebP or GIF file in base64") from None
    if opened.width * opened.height > limits.image_pixels:
        raise too_large
    return opened


def _on_white(opened: Pillow.Image, number: int) -> Pillow.Image:
    """As a viewer shows it: upright, and with white behind what is transparent."""
    try:
        upright = ImageOps.exif_transpose(opened)
        if upright.has_transparency_data:
            white = Pillow.new("RGBA", upright.size, "white")
            upright = Pillow.alpha_composite(white, upright.convert("RGBA"))
        return upright.convert("RGB")
    except Exception:  # Each of Pillow's decoders has errors of its own.
        raise _refusal(f"image {number} is damaged") from None


def _refusal(message: str) -> ApiError:
    return ApiError(message, code="invalid_image")
