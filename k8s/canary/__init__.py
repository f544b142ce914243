"""Moves traffic to a new deployment in steps, for as long as it passes a gate."""
