"""Measures and fuzzes the closer, with jsonschema-rs as the judge."""
