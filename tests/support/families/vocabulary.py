"""One vocabulary for all the families, so that one random model and one engine serve them all."""

import copy
import functools
import json
import shutil
from importlib.resources import files
from pathlib import Path

from serve.model.hub import find_model
from tests.support.families.derived import DERIVED
from tests.support.families.records import FAMILIES
from tests.support.models import GRANITE, save_random_weights


@functools.cache
def _shared_tokenizer():
    from transformers import AddedToken, TokenizersBackend

    hf = TokenizersBackend(tokenizer_file=str(find_model(GRANITE) / "tokenizer.json"))
    for family in FAMILIES.values():
        hf.add_tokens(
            [
                AddedToken(text, special=text not in family.unmarked, normalized=False)
                for text in family.control
            ]
        )
    derived = (token for family in DERIVED.values() for token in family.tokens)
    hf.add_tokens([AddedToken(text, special=False, normalized=False) for text in derived])
    return hf


def family_tokenizer(name):
    """Granite's tokens and every family's, with this family's template and end token."""
    hf = copy.copy(_shared_tokenizer())
    hf._special_tokens_map = dict(hf._special_tokens_map)
    if name in DERIVED:
        hf.chat_template, hf.eos_token = DERIVED[name].template, FAMILIES["hermes"].stops[0]
        return hf
    hf.chat_template, hf.eos_token = FAMILIES[name].template, FAMILIES[name].stops[0]
    return hf


def build_family_model(folder, name="hermes"):
    """Two random layers. Every family's stop tokens end a reply."""
    hf = family_tokenizer(name)
    hf.save_pretrained(folder)
    stops = sorted({stop for family in FAMILIES.values() for stop in family.stops})
    save_random_weights(folder, len(hf), None, hf.convert_tokens_to_ids(stops))
    return folder


def build_sentencepiece_model(folder):
    """Two random layers over Mistral's third vocabulary, which a dependency of vLLM holds."""
    from sentencepiece import SentencePieceProcessor
    from transformers import LlamaTokenizer

    pieces = files("mistral_common") / "data" / "mistral_instruct_tokenizer_240323.model.v3"
    model = SentencePieceProcessor(model_proto=pieces.read_bytes())
    vocabulary = {model.id_to_piece(id_): id_ for id_ in range(len(model))}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in vocabulary
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    hf = LlamaTokenizer(vocabulary, merges, chat_template=FAMILIES["mistral-v3"].template)
    hf.add_tokens(
        [p for p, id_ in vocabulary.items() if model.is_control(id_)], special_tokens=True
    )
    hf.save_pretrained(folder)
    (folder / "tokenizer.model.v3").write_bytes(pieces.read_bytes())
    save_random_weights(folder, len(hf), hf.bos_token_id, hf.eos_token_id)
    return folder


def build_tiktoken_model(folder):
    """Two random layers with no `tokenizer.json`. Loading it needs `trust_remote_code`."""
    family = FAMILIES["kimi-k2"]
    granite = json.loads((find_model(GRANITE) / "tokenizer.json").read_bytes())["model"]["vocab"]
    ranks = {token: rank for token, rank in granite.items() if rank < 20_000}
    settings = {
        "auto_map": {"AutoTokenizer": ["tiktoken_wrapper.WrappedTiktoken", None]},
        "tokenizer_class": "WrappedTiktoken",
        "control": family.control,
        "eos_token": family.stops[0],
        "chat_template": family.template,
    }
    save_random_weights(folder, len(ranks) + len(family.control), None, len(ranks))
    (folder / "ranks.json").write_text(json.dumps(ranks))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    shutil.copy(Path(__file__).with_name("tiktoken_wrapper.py"), folder)
    return folder
