"""Reads a schema of any draft into subschemas that speak draft 2020-12."""
