"""Sets of strings: patterns, formats and lengths, and how JSON spells a character."""
