from types import SimpleNamespace

import numpy as np
import pytest

import closer
from grammar_service.vocabulary import Vocabulary
from serve.decode.states import InDocument
from serve.matching.states import END
from serve.matching.trie import TokenTrie

SCHEMA = {
    "properties": {"unit": {"enum": ["km", "kg"]}, "up": {"type": "integer"}, "s": {}},
    "required": ["unit"],
}
PAIRS = [a + b for a in ('"', "u", "k", "1", " ", ",") for b in '"upnmg1,} ']
TOKENS = [b"", *(bytes([b]) for b in range(256)), *(t.encode() for t in [*PAIRS, "unit", '": "'])]


def state_after(text):
    cursor = closer.compile(SCHEMA, extra_keys=False).cursor(separators=(", ", ": "))
    assert cursor.feed(text)
    return InDocument(SimpleNamespace(tool=None), cursor, lambda: END)


def legal_tokens(held_back, state):
    return {
        token
        for token in TOKENS[1:]
        if held_back.startswith(token)
        or (token.startswith(held_back) and state.cursor.copy().feed(token[len(held_back) :]))
    }


def masked(held_back, state):
    mask = TokenTrie(Vocabulary(tuple(TOKENS), (0,))).mask(held_back, state)
    bits = np.unpackbits(np.frombuffer(mask, np.uint8), bitorder="little")
    return {TOKENS[token] for token in np.flatnonzero(bits)}


@pytest.mark.parametrize(
    ("text", "held_back"),
    [(b'{"', b""), (b'{"u', b"u"), (b'{"unit": "k', b'"k'), (b'{"up": 1', b"")],
)
def test_the_mask_is_exact_among_few_choices(text, held_back):
    state = state_after(text)
    assert masked(held_back, state) == legal_tokens(held_back, state)


def test_in_a_string_the_mask_keeps_every_legal_token_and_only_tokens_that_make_progress():
    state = state_after(b'{"s": "')
    allowed = masked(b"", state)
    assert allowed >= legal_tokens(b"", state)
    assert all(token[0] in state.legal() for token in allowed)
