"""Has the model choose the header of its next part, in a dialect where every part has one."""

from collections.abc import Sequence

from serve.decode.forced import ForcedTokens
from serve.decode.ledger import Ledger
from serve.decode.positions import END, InFraming
from serve.decode.stepper import Stepper
from serve.decode.transcript import Transcript


async def choose_header(
    headers: Sequence[str], forced: ForcedTokens, stepper: Stepper, ledger: Ledger
) -> str:
    """With no budget left to choose, it is the last."""
    alphabet, start = forced.alphabet, len(ledger.tokens)
    packed = {alphabet.pack(header): header for header in headers}
    transcript = Transcript(
        InFraming(tuple((text, lambda: END) for text in packed)), 0, lambda _: None, b""
    )
    await stepper.follow(transcript)
    ledger.add_forced(forced.take_all(transcript))
    written = b"".join(map(alphabet.spell, ledger.tokens[start:]))
    text = next(text for text in reversed(packed) if text.startswith(written))
    ledger.add_forced(alphabet.encode(text[len(written) :]))
    return packed[text]
