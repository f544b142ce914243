"""Finds the values that the mask bent, and has the model reply again."""
