"""The models that tests use. Two are downloads; the others are built from granite's files.

Run as a script, it downloads those two; given a folder, it also builds the random model there.
"""

import json
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from serve.engine.platform import hide_media_packages
from serve.errors import StartupError
from serve.model.hub import find_model

GRANITE = "ibm-granite/granite-4.0-350m"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TOOLLESS = "toolless"
"""What tests call the model that `build_toolless_model` makes."""
_TOOLLESS_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def download(model: str) -> Path:
    """The hub sometimes answers 404, and works a moment later."""
    for pause in (2, 5, 15, 30):
        with suppress(StartupError):
            return find_model(model)
        time.sleep(pause)
    return find_model(model)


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


def build_random_model(folder: Path) -> Path:
    source = find_model(GRANITE)
    original = json.loads((source / "config.json").read_bytes())
    save_random_weights(
        folder, original["vocab_size"], original["bos_token_id"], original["eos_token_id"]
    )
    for name in ("tokenizer.json", "chat_template.jinja"):
        shutil.copyfile(source / name, folder / name)
    # The class that the original names would put its own splitting rules in place of the file's.
    settings = json.loads((source / "tokenizer_config.json").read_bytes())
    settings["tokenizer_class"] = "TokenizersBackend"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def build_small_model(folder: Path) -> Path:
    """With granite's template and few of its tokens, since each costs an interpreted kernel."""
    from loadtest.reciter.vocabulary import cut_down, load_tokenizer

    tokenizer = load_tokenizer(str(find_model(GRANITE)))
    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
    messages = [{"role": "user", "content": "Hello."}]
    prompt = tokenizer.apply_chat_template(messages, [tool], tokenize=False)
    small = cut_down(tokenizer, [prompt, '\n{"a": ["b", 12], "c": {"d": true, "e": "f"}}\n'])
    small.save_pretrained(folder)
    save_random_weights(folder, len(small), small.bos_token_id, small.eos_token_id)
    return folder


def build_toolless_model(folder: Path) -> Path:
    """A small vocabulary of its own that, like SmolLM2's, has no token for some bytes."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import TokenizersBackend

    granite = json.loads((find_model(GRANITE) / "tokenizer.json").read_bytes())["model"]
    lacking = set(map(chr, range(0xF5, 0x100)))  # Byte-level BPE writes these bytes as Latin-1.
    common = sorted(granite["vocab"], key=granite["vocab"].get)[:20_000]
    vocabulary = {token: id_ for id_, token in enumerate(t for t in common if not lacking & set(t))}
    merges = [(a, b) for a, b in granite["merges"] if {a, b, a + b} <= vocabulary.keys()]
    backend = Tokenizer(models.BPE(vocabulary, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    hf = TokenizersBackend(
        tokenizer_object=backend,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        chat_template=_TOOLLESS_TEMPLATE,
    )
    hf.save_pretrained(folder)
    save_random_weights(folder, len(hf), hf.bos_token_id, hf.eos_token_id)
    return folder


if __name__ == "__main__":
    download(GRANITE)
    download(SMOLVLM)
    for folder in sys.argv[1:]:
        hide_media_packages()
        build_random_model(Path(folder))
