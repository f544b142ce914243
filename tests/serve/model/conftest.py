import copy
import functools

import pytest

from serve.model.hub import find_model
from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer, read_vocabulary
from tests.support.models import GRANITE


@pytest.fixture(scope="session")
def load_tokenizer():
    @functools.cache
    def load(model):
        from transformers import AutoTokenizer

        hf = AutoTokenizer.from_pretrained(find_model(model))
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
