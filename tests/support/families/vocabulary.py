"""One vocabulary for all the families, so that one random model and one engine serve them all."""

import copy
import functools

from serve.model.hub import find_model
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
    return hf


def family_tokenizer(name):
    """Granite's tokens and every family's, with this family's template and end token."""
    hf = copy.copy(_shared_tokenizer())
    hf._special_tokens_map = dict(hf._special_tokens_map)
    hf.chat_template, hf.eos_token = FAMILIES[name].template, FAMILIES[name].stops[0]
    return hf


def build_family_model(folder, name="hermes"):
    """Two random layers. Every family's stop tokens end a reply."""
    hf = family_tokenizer(name)
    hf.save_pretrained(folder)
    stops = sorted({stop for family in FAMILIES.values() for stop in family.stops})
    save_random_weights(folder, len(hf), None, hf.convert_tokens_to_ids(stops))
    return folder
