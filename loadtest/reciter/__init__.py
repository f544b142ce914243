"""`callseal bench reciter`: a tiny model that recites known replies, at the pace of a GPU."""
