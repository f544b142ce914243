"""A prompt tokenised in segments has the tokens that it would have as a whole."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken

from serve.model.hub import find_model
from serve.model.token_cache import TokenCache
from serve.model.tokenizer import Tokenizer, read_vocabulary
from serve.request import Message, Request, Tool
from tests.support.families.vocabulary import build_sentencepiece_model
from tests.support.models import GRANITE

CONTROLS = [
    AddedToken("<plain>", special=True, normalized=False),
    AddedToken("<eats-before>", special=True, normalized=False, lstrip=True),
    AddedToken("<eats-after>", special=True, normalized=False, rstrip=True),
]
TEXTS = st.text(" \nab1é🦦<>", max_size=8)
LAMP = Tool("lamp", "Switch a lamp.", {"type": "object"})


@pytest.fixture(scope="module", params=["byte-level", "sentencepiece"])
def tokenizers(request, tmp_path_factory):
    from transformers import AutoTokenizer

    if request.param == "byte-level":
        folder = find_model(GRANITE)
    else:
        folder = build_sentencepiece_model(tmp_path_factory.mktemp("model"))
    hf = AutoTokenizer.from_pretrained(folder)
    hf.add_tokens(CONTROLS, special_tokens=True)
    return hf, TokenCache(Tokenizer(hf, read_vocabulary(hf, len(hf), [hf.eos_token_id])))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(first=TEXTS, rest=st.lists(st.tuples(st.sampled_from(CONTROLS), TEXTS), max_size=5))
def test_the_tokens_are_those_of_the_whole_text(tokenizers, first, rest):
    hf, segments = tokenizers
    pieces = [first, *(piece for control, text in rest for piece in (control.content, text))]
    assert segments.encode(pieces, None) == hf.encode("".join(pieces), add_special_tokens=False)


@pytest.fixture
def tokenised(make_prompter, load_tokenizer, monkeypatch):
    """Gives the text that a request has the tokenizer read."""
    prompter, tokenizer, texts = make_prompter(), load_tokenizer(GRANITE)[1], []
    encode = tokenizer.encode_markup
    monkeypatch.setattr(tokenizer, "encode_markup", lambda text: texts.append(text) or encode(text))

    def read(request):
        texts.clear()
        prompter.encode(request)
        return "".join(texts)

    return read


def test_a_later_turn_has_only_its_new_messages_tokenised(tokenised):
    first = Request((Message("user", "Lights!"),), (LAMP,))
    assert "Switch a lamp." in tokenised(first)
    more = (Message("assistant", "Which?"), Message("user", "The hall's."))
    text = tokenised(replace(first, messages=(*first.messages, *more)))
    assert "The hall's." in text
    assert "Lights!" not in text and "Switch a lamp." not in text


def test_nothing_is_shared_between_salts(tokenised):
    request = Request((Message("user", "A secret."),), cache_salt="one")
    assert "A secret." in tokenised(request)
    assert "A secret." not in tokenised(request)
    assert "A secret." in tokenised(replace(request, cache_salt="two"))
    assert "A secret." in tokenised(replace(request, cache_salt=None))
