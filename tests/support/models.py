"""The models that tests use.

Run as a script, it downloads them; given a folder, it also builds the random model there.
"""

import json
import shutil
import sys
from pathlib import Path

from serve.engine.platform import hide_media_packages
from serve.model.hub import find_model

GRANITE = "ibm-granite/granite-4.0-350m"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def save_random_weights(folder, vocab_size, bos_token_id, eos_token_id):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=vocab_size,
        bos_token_id=bos_token_id,
        eos_token_id=eos_token_id,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=32768,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)


def build_random_model(folder: Path, tokenizer_of: str) -> Path:
    source = find_model(tokenizer_of)
    original = json.loads((source / "config.json").read_bytes())
    save_random_weights(
        folder, original["vocab_size"], original["bos_token_id"], original["eos_token_id"]
    )
    for name in ("tokenizer.json", "chat_template.jinja"):
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)
    # The class that the original names would put its own splitting rules in place of the file's.
    settings = json.loads((source / "tokenizer_config.json").read_bytes())
    settings["tokenizer_class"] = "TokenizersBackend"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


if __name__ == "__main__":
    for model in (GRANITE, SMOLLM):
        find_model(model)
    for folder in sys.argv[1:]:
        hide_media_packages()
        build_random_model(Path(folder), GRANITE)
