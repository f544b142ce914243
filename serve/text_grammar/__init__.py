"""Turns a custom tool's grammar into the JSON Schema pattern of its text."""

from serve.text_grammar.compiler import as_pattern

__all__ = ["as_pattern"]
