"""Reads the vocabulary in the same way in the replica and in the engine's process."""

from typing import Any

from grammar_service.vocabulary import Vocabulary
from serve.model.tokenizer import read_vocabulary


def engine_vocabulary(model_config: Any, hf_tokenizer: Any) -> Vocabulary:
    configured = model_config.try_get_generation_config().get("eos_token_id")
    stop_ids = {
        hf_tokenizer.eos_token_id,
        *(configured if isinstance(configured, list) else [configured]),
    }
    return read_vocabulary(hf_tokenizer, model_config.get_vocab_size(), stop_ids - {None})
