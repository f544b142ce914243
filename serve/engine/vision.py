"""Prepares images for the engine with vLLM's own processor."""

import logging
import threading
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from vllm.model_executor.model_loader import get_model_cls
from vllm.multimodal import MULTIMODAL_REGISTRY

from serve.config import Limits
from serve.errors import ApiError
from serve.model.image_files import decode_images
from serve.request import Image

logger = logging.getLogger(__name__)


def lacks_processor(model_config: Any) -> bool:
    """Many image processors need torchvision, which does not work beside vLLM's CPU build."""
    if not model_config.supports_multimodal_inputs:
        return False
    try:
        MULTIMODAL_REGISTRY.create_processor(model_config).info.get_hf_processor()
    except (ImportError, OSError, ValueError, TypeError) as error:
        logger.warning("The model is served with text only, since its processor failed: %s", error)
        return True
    return False


def vision_of(llm: Any, limits: Limits) -> "VllmVision | None":
    if not llm.model_config.supports_multimodal_inputs:
        return None
    allowed = llm.renderer.get_mm_processor().info.allowed_mm_limits.get("image", 0)
    fewer = limits.model_copy(update={"images": min(limits.images, allowed)})
    return VllmVision(llm, fewer) if allowed else None


class VllmVision:
    def __init__(self, llm: Any, limits: Limits) -> None:
        self._renderer = llm.renderer
        self._model = get_model_cls(llm.model_config)
        self._most_tokens: int = llm.input_processor.mm_encoder_cache_size
        self._limits = limits
        self._processing = threading.Lock()

    def placeholder(self, number: int) -> str:
        return self._model.get_placeholder_str("image", number) or ""

    def expand(
        self, tokens: list[int], images: Sequence[Image], salt: str | None
    ) -> tuple[list[int], Any]:
        # Nothing is shared between salts, or timing would tell one client what another has sent.
        keys = [sha256(repr((salt, image.base64)).encode()).hexdigest() for image in images]
        with self._processing:  # One request's pixels at a time. vLLM's cache has no lock either.
            pixels = decode_images(images, self._limits)
            try:
                # vLLM's usual cache mirrors the engine's, and needs each prompt to be sent once.
                inputs = self._renderer._process_multimodal(
                    tokens, {"image": pixels}, {"image": keys}, None, skip_mm_cache=True
                )
            except (ValueError, RuntimeError) as error:
                message = f"the model's processor refused the images: {str(error)[:300]}"
                raise ApiError(message, code="invalid_image") from None
        for number, place in enumerate(inputs["mm_placeholders"]["image"], 1):
            if place.get_num_embeds() > self._most_tokens:
                message = f"image {number} takes more than the limit of {self._most_tokens} tokens"
                raise ApiError(message, code="invalid_image")
        return inputs["prompt_token_ids"], inputs
