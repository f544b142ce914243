from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.models import GRANITE, TOOLLESS


@settings(derandomize=True, deadline=None)
@given(text=st.text(), start=st.integers(0, 3), end=st.integers(0, 3))
def test_forced_bytes_are_spelled_exactly_even_inside_a_character(load_tokenizer, text, start, end):
    _, tokenizer = load_tokenizer(GRANITE)
    data = f"🦦{text}<|end_of_text|></tool_call>🦦".encode()[start : -end or None]
    tokens = tokenizer.vocabulary.tokens
    assert b"".join(tokens[token] for token in tokenizer.encode_bytes(data)) == data


def test_a_byte_that_the_vocabulary_lacks_is_left_out(load_tokenizer):
    _, tokenizer = load_tokenizer(TOOLLESS)
    tokens = tokenizer.vocabulary.tokens
    assert b"".join(tokens[token] for token in tokenizer.encode_bytes(b"a\xffb")) == b"ab"


def test_control_tokens_cannot_enter_a_document(load_tokenizer):
    _, tokenizer = load_tokenizer(GRANITE)
    for text, in_prose in (("<|end_of_role|>", b""), ("<think>", b"<think>")):
        token = tokenizer.control_ids[text]
        assert (tokenizer.vocabulary.tokens[token], tokenizer.spell(token)) == (b"", in_prose)
