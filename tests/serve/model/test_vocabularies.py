"""Tokenizers that are not a byte-level `tokenizer.json`: Mistral's and Kimi's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve.model.prompt import Prompter
from serve.model.tokenizer import Tokenizer, read_vocabulary
from serve.request import Message, Request
from tests.support.families import FAMILIES
from tests.support.families.tiktoken_wrapper import WrappedTiktoken
from tests.support.families.vocabulary import build_sentencepiece_model, build_tiktoken_model


@pytest.fixture(scope="module", params=["mistral-v3", "kimi-k2"])
def model(request, tmp_path_factory):
    from transformers import AutoTokenizer

    folder = tmp_path_factory.mktemp("model")
    if request.param == "kimi-k2":
        hf = WrappedTiktoken.from_pretrained(build_tiktoken_model(folder))
    else:
        hf = AutoTokenizer.from_pretrained(build_sentencepiece_model(folder))
    tokenizer = Tokenizer(hf, read_vocabulary(hf, len(hf), [hf.eos_token_id]))
    return request.param, hf, tokenizer, Prompter(hf, tokenizer, 4096)


def test_the_prompt_has_the_models_own_tokens(model):
    name, hf, _, prompter = model
    text = "Wie spät ist es in 東京, a[0] <b>?  🦦 12345"
    markup = hf.apply_chat_template([{"role": "user", "content": text}], tokenize=False)
    assert prompter.dialect.name == name
    expected = hf.encode(markup, add_special_tokens=False)
    assert prompter.encode(Request((Message("user", text),))) == expected


def test_control_tokens_that_a_client_types_stay_text(model):
    name, hf, tokenizer, prompter = model
    typed, control = "".join(FAMILIES[name].control), set(tokenizer.control_ids.values())
    plain, risky = (prompter.encode(Request((Message("user", text),))) for text in ("¤", typed))
    assert [id_ for id_ in risky if id_ in control] == [id_ for id_ in plain if id_ in control]
    assert hf.decode(risky) == hf.decode(plain).replace("¤", typed)


@settings(derandomize=True, deadline=None)
@given(text=st.text())
def test_forced_text_is_spelled_exactly(model, text):
    tokenizer, data = model[2], f'{text} "▁🦦'.encode()
    assert (
        b"".join(tokenizer.vocabulary.tokens[id_] for id_ in tokenizer.encode_bytes(data)) == data
    )


def test_a_folder_laid_out_as_mistrals_is_read_with_its_chat_template(tmp_path):
    from vllm.tokenizers import cached_tokenizer_from_config

    from serve.engine.config import engine_config

    build_sentencepiece_model(tmp_path)
    (tmp_path / "consolidated.safetensors").symlink_to("model.safetensors")
    config = engine_config(str(tmp_path), [])
    assert cached_tokenizer_from_config(config.model_config).chat_template
