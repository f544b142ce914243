"""Labelled cases, and whether a reply to one is valid and right."""
