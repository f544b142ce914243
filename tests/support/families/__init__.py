"""Stand-ins for the model families that are too large to run: their tokens, and short templates.

Each template has the habits of its family's real ones that a server must allow for.
"""

from tests.support.families.parsers import read_back
from tests.support.families.records import FAMILIES, Family
from tests.support.families.vocabulary import build_family_model, family_tokenizer

__all__ = ["FAMILIES", "Family", "build_family_model", "family_tokenizer", "read_back"]
