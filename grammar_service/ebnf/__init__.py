"""Writes a shape as an XGrammar grammar that admits at least what the generation cursor does."""

from grammar_service.ebnf.values import to_ebnf

__all__ = ["to_ebnf"]
