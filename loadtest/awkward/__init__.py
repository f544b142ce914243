"""Awkward requests, beside clients that should not notice them."""
