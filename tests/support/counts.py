from collections import Counter


class Counts(Counter):
    """A meter that adds up what it is told."""

    def __call__(self, metric, value):
        self[metric] += value
