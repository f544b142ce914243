"""Sets of numbers, and the ways to finish a number that has been begun."""
