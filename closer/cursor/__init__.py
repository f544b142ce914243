"""The byte cursor: a persistent stack of frames, and the search for ways to finish it."""
