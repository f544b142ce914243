"""Loads a model's tokenizer as the engine would, but with no engine, weights or GPU."""

import json
from pathlib import Path
from typing import Any

from serve.errors import StartupError
from serve.model.tokenizer import Tokenizer, read_vocabulary

RENDERED_IN_CODE = {
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
}
"""vLLM's tokenizer mode for each architecture whose prompts vLLM writes itself."""


def load_tokenizer(folder: Path, trust_remote_code: bool = False) -> tuple[Any, Tokenizer]:
    try:
        config, generation = (_read(folder / f"{n}config.json") for n in ("", "generation_"))
        hf = _load(folder, config, trust_remote_code)
    except Exception as error:  # Each kind of tokenizer fails in its own way.
        raise StartupError(f"cannot load the tokenizer in {folder}: {error}") from None
    configured = (generation or config).get("eos_token_id")
    stops = {hf.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
    size = max(len(hf), config.get("vocab_size") or 0)
    return hf, Tokenizer(hf, read_vocabulary(hf, size, stops - {None}))


def _read(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _load(folder: Path, config: dict[str, Any], trust_remote_code: bool) -> Any:
    for architecture in RENDERED_IN_CODE.keys() & (config.get("architectures") or ()):
        from vllm.tokenizers import TokenizerRegistry

        return TokenizerRegistry.load_tokenizer(RENDERED_IN_CODE[architecture], str(folder))
    from transformers import AutoTokenizer

    # For Mistral's folders transformers would pick Mistral's own tokenizer, which runs no template.
    return AutoTokenizer.from_pretrained(
        folder, trust_remote_code=trust_remote_code, mistral_format=False
    )
