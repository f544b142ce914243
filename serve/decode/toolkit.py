"""What all the choices of one replica share."""

from dataclasses import dataclass, field

from serve.decode.forced import ForcedTokens
from serve.decode.masks import TokenIndex
from serve.decode.supply import AutomatonSupply
from serve.model.tokenizer import Tokenizer


@dataclass(frozen=True)
class Toolkit:
    tokenizer: Tokenizer
    index: TokenIndex
    forced: ForcedTokens
    automata: AutomatonSupply
    decoding: set[object] = field(default_factory=set)
    """The choices in progress."""
