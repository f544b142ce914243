import numpy as np
import pytest

import closer
from grammar_service.vocabulary import Vocabulary
from serve.decode.masks import TokenIndex
from serve.decode.positions import END, InDocument

SCHEMA = {
    "properties": {"unit": {"enum": ["km", "kg"]}, "up": {"type": "integer"}, "s": {}},
    "required": ["unit"],
}
PAIRS = [a + b for a in ('"', "u", "k", "1", " ", ",") for b in '"upnmg1,} ']
TOKENS = [b"", *(bytes([b]) for b in range(256)), *(t.encode() for t in [*PAIRS, "unit", '": "'])]


def position_after(text):
    cursor = closer.compile(SCHEMA, extra_keys=False).cursor(separators=(", ", ": "))
    assert cursor.feed(text)
    return InDocument(None, cursor, lambda: END)


def legal_tokens(held_back, position):
    return {
        token
        for token in TOKENS[1:]
        if held_back.startswith(token)
        or (token.startswith(held_back) and position.cursor.copy().feed(token[len(held_back) :]))
    }


def masked(held_back, position, walks=True):
    mask = TokenIndex(Vocabulary(tuple(TOKENS), (0,))).mask(held_back, position, walks=walks)
    bits = np.unpackbits(np.frombuffer(mask, np.uint8), bitorder="little")
    return {TOKENS[token] for token in np.flatnonzero(bits)}


@pytest.mark.parametrize(
    ("text", "held_back"),
    [(b'{"', b""), (b'{"u', b"u"), (b'{"unit": "k', b'"k'), (b'{"up": 1', b"")],
)
def test_the_mask_is_exact_among_few_choices(text, held_back):
    position = position_after(text)
    assert masked(held_back, position) == legal_tokens(held_back, position)


def test_in_a_string_the_mask_keeps_every_legal_token_and_only_tokens_that_make_progress():
    position = position_after(b'{"s": "')
    allowed = masked(b"", position)
    assert allowed >= legal_tokens(b"", position)
    assert all(token[0] in position.legal() for token in allowed)


def test_with_no_walk_only_the_first_byte_past_the_held_back_text_counts():
    position = position_after(b'{"s": "')
    assert masked(b'"', position, walks=False) == {token for token in TOKENS if token[:1] == b'"'}
    position = position_after(b'{"')
    assert {token[:1] for token in masked(b"", position, walks=False)} == {b"u", b"s"}
    assert b"u1" in masked(b"", position, walks=False) - masked(b"", position)
