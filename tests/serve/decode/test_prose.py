import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve.decode.prose import Prose

PIECES = st.sampled_from(["a", "é", "🦦", " ", "\n", "<", "<c", "<call>", "ST", "STOP"])


def watching():
    prose = Prose("<call>")
    prose.stop_at(["STOP"])
    return prose


@settings(derandomize=True, deadline=None, max_examples=300)
@given(text=st.lists(PIECES).map("".join), size=st.integers(1, 5))
def test_the_text_does_not_depend_on_how_it_was_split(text, size):
    prose, said, data = watching(), "", text.encode()
    for start in range(0, len(data), size):
        said += prose.feed(data[start : start + size])
        if prose.stopped or prose.after_opener is not None:
            break
    said += prose.flush(cut=False)
    before_stop = text.partition("STOP")[0]
    before_call, opened, _ = before_stop.partition("<call>")
    assert said == (before_call.rstrip() if opened else before_stop)


@pytest.mark.parametrize(
    ("data", "kept"), [(b"Hi <cal", "Hi "), (b"Hi \xf0\x9f", "Hi "), (b"Hi S", "Hi S")]
)
def test_a_cut_leaks_neither_half_an_opener_nor_half_a_character(data, kept):
    prose = watching()
    assert prose.feed(data) + prose.flush(cut=True) == kept
