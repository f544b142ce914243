"""Spells a decision's options as a model would whose arguments are not JSON."""

from collections.abc import Iterator, Sequence

from closer import Option
from serve.matching.outline import ANY_OBJECT
from serve.matching.outline_builder import OutlineBuilder
from serve.matching.outline_states import LOST, feed
from serve.matching.states import State
from serve.model.arguments import JSON_LITERALS, ArgumentSyntax


def respelled(
    syntax: ArgumentSyntax, separators: tuple[str, str], before: bytes, options: Sequence[Option]
) -> tuple[bytes, list[Option], State | None]:
    """The arguments up to the decision, its options, and where they begin if a token may run on
    past their end. Between tags that do not name a type, "any string" is left with no text."""
    texts = [text for option in options for text in option.texts]
    quotes = syntax.top.strings
    # An opening tag that all the options have belongs to the syntax, as JSON's quote does.
    opened = before + b'"' * (len(quotes) == 1 and all(text.startswith(b'"') for text in texts))
    written = syntax.write(opened)
    after_key = written.endswith(syntax.top.keys[0].closer) and before.rstrip().endswith(b":")
    has_literals = syntax.nested or after_key

    def spellings(text: bytes) -> Iterator[bytes]:
        if text in JSON_LITERALS and has_literals:
            yield from (syntax.top.opener_of(text) + each[text] for each in syntax.top.literals)
            return
        # Only the closing tag tells 1 from 10.
        is_prefix = any(rival != text and rival.startswith(text) for rival in texts)
        whole = before + text + b"," * (is_prefix and not syntax.nested)
        yield from (syntax.write(whole, q)[len(syntax.write(opened, q)) :] for q in quotes)

    spelled = [
        Option(o.value, tuple(dict.fromkeys(s for text in o.texts for s in spellings(text) if s)))
        for o in options
    ]
    if syntax.nested is None:
        return written, spelled, None
    start = OutlineBuilder(ANY_OBJECT, separators, syntax).document(None, lambda: LOST)
    return written, spelled, feed(start, written)[0]
