"""What all the choices of one replica share."""

from dataclasses import dataclass

from serve.decode.automata import TargetAutomata
from serve.matching.jump import JumpForward
from serve.matching.trie import TokenTrie
from serve.model.tokenizer import Tokenizer


@dataclass(frozen=True)
class DecodeContext:
    tokenizer: Tokenizer
    trie: TokenTrie
    jump: JumpForward
    automata: TargetAutomata
