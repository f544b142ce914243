import copy
import functools

import pytest

from serve.model.hub import find_model
from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer, read_vocabulary
from tests.support.families import family_tokenizer
from tests.support.models import GRANITE, TOOLLESS


@pytest.fixture(scope="session")
def load_tokenizer(random_model_without_tools):
    @functools.cache
    def load(model):
        from transformers import AutoTokenizer

        folder = random_model_without_tools if model == TOOLLESS else find_model(model)
        hf = AutoTokenizer.from_pretrained(folder)
        return hf, Tokenizer(hf, read_vocabulary(hf, len(hf), [hf.eos_token_id]))

    return load


@pytest.fixture
def make_prompter(load_tokenizer):
    def make(model=GRANITE, context=4096, dialect=None, **changes):
        hf, tokenizer = load_tokenizer(model)
        if changes:
            hf = copy.copy(hf)
            hf.chat_template = changes["template"]
        return Prompter(hf, tokenizer, context, dialect)

    return make


@pytest.fixture(scope="session")
def shared_tokenizer():
    hf = family_tokenizer("hermes")
    return Tokenizer(hf, read_vocabulary(hf, len(hf), [hf.eos_token_id]))


@pytest.fixture
def family(shared_tokenizer):
    """Makes a prompter for a family's template, or for another with the same tokens."""

    def make(name="hermes", template=None, **choices):
        hf = family_tokenizer(name)
        hf.chat_template = template or hf.chat_template
        return Prompter(hf, shared_tokenizer, 100_000, **choices)

    return make


@pytest.fixture
def read():
    return lambda prompter, request: prompter._hf_tokenizer.decode(prompter.encode(request))
