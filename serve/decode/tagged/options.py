"""Respells a decision's options as a model with tagged arguments writes them."""

from collections.abc import Iterator, Sequence

from closer import Option
from serve.decode.tagged.syntax import PYTHON_LITERALS, TagSyntax


def in_tags(
    syntax: TagSyntax, before: bytes, options: Sequence[Option]
) -> tuple[bytes, list[Option]]:
    """The arguments up to the decision, and its options. "Any string" is left with no text."""
    texts = [text for option in options for text in option.texts]
    # A key's opening tag belongs to the syntax, as its opening quote does.
    written = syntax.write(before + b'"' * all(text.startswith(b'"') for text in texts))
    in_python = syntax.python_literals and written.endswith(syntax.before_value)

    def spellings(text: bytes) -> Iterator[bytes]:
        # Only what follows 1 tells it from 10.
        ended = text + b"," * any(rival != text and rival.startswith(text) for rival in texts)
        if spelled := syntax.write(before + ended)[len(written) :]:
            yield spelled
        if in_python and text in PYTHON_LITERALS:
            yield PYTHON_LITERALS[text]

    return written, [
        Option(option.value, tuple(each for text in option.texts for each in spellings(text)))
        for option in options
    ]
